"""Reading networks: each dialect, each fault, and the files that other programs wrote."""

import gzip
import json
import random
import re
import tracemalloc

import numpy as np
import pytest

from ppl_models.network import files
from ppl_models.network.net import BayesNet

BIF = """network garden {
}
variable rain {
  type discrete [ 2 ] { yes, no };
}
variable hose {
  type discrete [ 2 ] { on, off };
}
variable lawn {
  type discrete [ 3 ] { wet, damp, dry };
}
probability ( rain ) {
  table 0.2, 0.8;
}
probability ( hose ) {
  table 0.5, 0.5;
}
probability ( lawn | rain, hose ) {
  (yes, on) 1.0, 0.0, 0.0;
  (no, on) 0.0, 1.0, 0.0;
  (yes, off) 1.0, 0.0, 0.0;
  (no, off) 0.0, 0.0, 1.0;
}
"""
JAVABAYES = """// A comment with "quotes" and { braces }
network "the garden" { property url = http://example.org/garden ; }
probability ( "lawn" "rain" "hose" ) { table 1 1 0 0  0 0 1 0 /* damp; */ 0 0 0 1 ; }
variable "rain" { type discrete[2] { "yes" "no" }; property "position = (1; 2)" ; }
variable "hose" { type discrete[2] { "on" "off" }; }
variable "lawn" { type discrete[3] { "wet" "damp" "dry" }; }
probability ( "rain" ) { default .2 8E-1 ; }
probability ( "hose" ) { table 0.5 // on
  0.5 ; }
"""
NET = """net { HR_Desc = "100% \\"green\\"; (mostly)"; }
node rain { states = ("yes" "no"); position = (1 2); }
discrete node hose { states = ("on" "off"); }
node lawn { states = ("wet" "damp" "dry"); }
potential (rain) { data = (1 4); }
potential (hose |) { }
potential (lawn | rain hose) {
  data = (((1 0 0)  % yes, on
           (2 0 0))
          ((0 1 0) (0 0 1)));
}
"""
XMLBIF = """<?xml version="1.0"?>
<BIF VERSION="0.3"><NETWORK>
<VARIABLE TYPE="nature"><NAME>rain</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME></VARIABLE>
<VARIABLE><NAME> hose </NAME><OUTCOME>on</OUTCOME><OUTCOME>off</OUTCOME></VARIABLE>
<VARIABLE><NAME>lawn</NAME><OUTCOME>wet</OUTCOME><OUTCOME>damp</OUTCOME><OUTCOME>dry</OUTCOME></VARIABLE>
<DEFINITION><FOR>rain</FOR><TABLE>0.2 0.8</TABLE></DEFINITION>
<DEFINITION><FOR>hose</FOR><TABLE>0.5 <!-- on --> 0.5</TABLE></DEFINITION>
<DEFINITION><FOR>lawn</FOR><GIVEN>rain</GIVEN><GIVEN>hose</GIVEN>
<TABLE>1 0 0 1 0 0 0 1 0 0 0 1</TABLE></DEFINITION>
</NETWORK></BIF>
"""
XDSL = """<smile version="1.0"><nodes>
<cpt id="rain"><state id="yes"/><state id="no"/><probabilities>0.2 0.8</probabilities></cpt>
<cpt id="hose"><state id="on"/><state id="off"/><probabilities>0.5 0.5</probabilities></cpt>
<deterministic id="lawn"><state id="wet"/><state id="damp"/><state id="dry"/>
<parents>rain hose</parents><resultingstates>wet wet damp dry</resultingstates></deterministic>
</nodes></smile>
"""
DSC = """belief network "garden"
node rain { name : "Is it raining?"; type : discrete [ 2 ] = { "yes", "no" }; position = (1, 2); }
node hose { type : discrete [ 2 ] = { "on", "off" }; }
node lawn { type : discrete [ 3 ] = { "wet", "damp", "dry" }; }
probability ( rain ) { 0.2, 0.8; }
probability ( hose ) { 0.5, 0.5; }
probability ( lawn | rain, hose ) {
  default : 1, 0, 0;
  (1, 0) : 0, 1, 0;
  (1, 1) : 0, 0, 1;
}
"""
SAMPLES = {"a.bif": BIF, "java.bif": JAVABAYES, "a.net": NET, "a.xml": XMLBIF, "a.xdsl": XDSL, "a.dsc": DSC}


@pytest.fixture
def read(tmp_path):
    def read_text(name, text, saved_as="utf-8", **options):
        content = text.encode(saved_as)
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".GZ") else content)
        return BayesNet.read(tmp_path / name, **options)

    return read_text


def assert_is_garden(net):
    assert net.states == {"rain": ("yes", "no"), "hose": ("on", "off"), "lawn": ("wet", "damp", "dry")}
    assert net.parents == {"rain": (), "hose": (), "lawn": ("rain", "hose")}
    assert {node: array.tolist() for node, array in net.arrays.items()} == {
        "rain": [0.2, 0.8],
        "hose": [0.5, 0.5],
        "lawn": [[[1, 0, 0], [1, 0, 0]], [[0, 1, 0], [0, 0, 1]]],
    }


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_gives_the_same_network_however_it_was_saved(read, name):
    text = SAMPLES[name]
    assert_is_garden(read(name, text))
    assert_is_garden(read(name.upper() + ".GZ", text))
    assert_is_garden(read(name, text.replace("\n", "\r\n"), "utf-8-sig"))
    assert_is_garden(read(name, "\n\n" + text.replace("\n", "\r")))
    assert_is_garden(read(name, text, "utf-16", encoding="utf-16"))


@pytest.mark.parametrize("name", SAMPLES)
def test_accents_are_composed(read, name):
    text = SAMPLES[name].replace("rain", "ose\u0301", 1).replace("rain", "os\u00e9")
    assert read(name, text).parents["lawn"] == ("os\u00e9", "hose")


def test_a_default_fills_the_rows_that_are_not_listed(read):
    text = BIF.replace("(yes, on)", "default").replace("(yes, off) 1.0, 0.0, 0.0;", "")
    assert_is_garden(read("a.txt", text, format="bif"))


def test_plain_rows_can_be_mixed_with_quotes_and_comments(read):
    assert_is_garden(read("a.bif", BIF.replace("(no, on) 0.0,", '("no", on) /* (yes, on) 1; */ 0.0,')))
    assert_is_garden(read("a.bif", BIF.replace("(yes, off)", "// (no, off) 1 0 0;\n(yes,\noff)")))


@pytest.mark.parametrize(
    "states",
    [("very low", "very high"), ("(0, 10]", "(10, 20]"), ("[-1.5, 0)", "[0, inf)"), ("low (<5)", "it's n/a")],
)
def test_commas_part_the_states_that_pgmpy_leaves_unquoted(read, states):
    text = re.sub(r"\bno\b", states[1], BIF.replace("yes", states[0]))
    net = read("a.bif", text)
    assert net.states["rain"] == states
    assert net.arrays["lawn"].tolist() == read("a.bif", BIF).arrays["lawn"].tolist()


def test_names_can_be_parted_by_spaces_alone(read):
    assert_is_garden(read("a.bif", BIF.replace(",", "").replace("|", "").replace("(no on)", '("no" on)')))


@pytest.mark.parametrize("name", ["a.bif", "a.net", "a.xml", "a.xdsl"])
def test_a_nodes_name_can_hold_unquoted_spaces(read, name):
    net = read(name, SAMPLES[name].replace("rain", "heavy rain").replace("lawn", "the front lawn"))
    assert net.parents["the front lawn"] == ("heavy rain", "hose")


def test_a_noisy_gate_with_its_full_table_is_read(read):
    assert_is_garden(read("a.bif", BIF.replace("(no, on)", "property noisy-max; (no, on)")))


@pytest.mark.parametrize(
    ("name", "cause"), [("a.uai", "UAI"), ("a.DNE.GZ", "Netica's DNE"), ("a.dsl", "DSL")]
)
def test_other_formats_are_refused_by_name(read, name, cause):
    with pytest.raises(ValueError, match=f"{cause} is not supported.*[sS]ave"):
        read(name, "")


def test_states_can_be_keywords_signs_and_quoted_text(read):
    text = 'variable v { type discrete[5] { property, <7.5, a/b, "x, y;", "}" }; }'
    net = read("a.bif", text + "probability (v) { table 1 0 0 0 0; }")
    assert net.states["v"] == ("property", "<7.5", "a/b", "x, y;", "}")


@pytest.mark.parametrize(
    ("attributes", "states"),
    [
        ("subtype = number; state_values = (1 5);", ("1", "5")),
        ("subtype = interval; state_values = (0 1 inf);", ("0 - 1", "1 - inf")),
        ("", ("0", "1")),
    ],
)
def test_hugin_states_without_labels_are_named_by_their_values(read, attributes, states):
    assert (
        read("a.net", f'node n {{ states = ("" ""); {attributes} }} potential (n) {{}}').states["n"] == states
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "line", "cause"),
    [
        ("a.bif", "0.2, 0.8", "0.2", 13, "'rain' has too few values: 1, not 2"),
        ("a.bif", "0.2, 0.8", "0,2, 0,8", 13, "too many values"),
        ("a.bif", "0.2, 0.8", "0.2, 0_8", 13, "expected a number, not '0_8'"),
        ("a.bif", "0.2, 0.8", "0.2, nan", 12, "not a probability"),
        ("a.bif", "0.2, 0.8", "1e308, 1e308", 12, "sums to inf"),
        ("a.bif", "0.2, 0.8;", "0.2, 0.8", 14, "expected ';', not '}'"),
        ("a.bif", "0.2, 0.8;", "0.2, 0.8; table 1 0;", 13, "a second 'table'"),
        ("a.bif", "0.0, 0.0, 1.0", "0.0, 0.0, 0.9", 18, "'lawn' for rain = no, hose = off"),
        ("a.bif", "0.0, 0.0, 1.0", "0.0, 1.0", 22, "3 states, but this row has 2 values"),
        ("a.bif", "(no, on)", "(no, open)", 20, "'open' is not a state of 'hose'"),
        ("a.bif", "(no, on)", "(no)", 20, "2 parents"),
        ("a.bif", "(no, on)", "(yes, on)", 20, "(yes, on) twice"),
        ("a.bif", "(no, on)", "table", 20, "both a 'table' and labelled rows"),
        ("a.bif", "(no, on) 0.0, 1.0, 0.0;", "", 18, "no row (no, on)"),
        ("a.bif", "| rain, hose", "| rain, tap", 18, "'tap' is not a declared node"),
        ("a.bif", "| rain, hose", "| rain, rain", 18, "names 'rain' twice"),
        ("a.bif", "( hose )", "( rain )", 15, "already has a table, on line 12"),
        ("a.bif", "( rain ) {\n  table", "( rain | lawn ) {\n  default", 18, "cycle"),
        ("a.bif", "variable hose", "variable rain", 6, "already declared on line 3"),
        ("a.bif", "yes, no }", "yes, yes }", 3, "'yes' twice"),
        ("a.bif", "yes, no }", "yes, no, maybe }", 4, "promises 2 states and lists 3"),
        ("a.bif", "yes, no }", 'yes, "no }', 4, "a quote that is never closed"),
        ("a.bif", "discrete [ 3 ]", "continuous", 10, "'continuous' of 'lawn' is not supported"),
        ("a.bif", "probability ( hose ) {\n  table 0.5, 0.5;\n}", "", 6, "'hose' has no table"),
        ("a.bif", "1.0;\n}\n", "1.0;\n", 22, "the end of the file"),
        ("a.bif", BIF, " \n", 1, "no nodes"),
        ("a.bif", "(no, on)", "function max; (no, on)", 20, "'lawn' is a noisy gate (noisy-MAX"),
        ("a.bif", "(no, on)", "type noisy-max; (no, on)", 20, "'lawn' is a noisy gate"),
        ("a.bif", "(no, on)", 'property "noisy-max"; default', 18, "'lawn' is a noisy gate"),
        ("a.bif", "(yes, on) 1.0, 0.0, 0.0;", "", 18, "such as noisy-MAX, write the full table"),
        ("a.bif", BIF, XMLBIF, 1, "looks like XML: pass format='xmlbif'"),
        ("a.dsc", "default : 1, 0, 0", "function : max", 8, "'lawn' is a noisy gate"),
        ("a.dsc", "(1, 0)", "(2, 0)", 9, "'2' is not a state of 'rain'"),
        ("a.dsc", "default : 1, 0, 0", "1, 0, 0", 8, "2 parents, but this row names 0"),
        ("a.net", "(1 4)", "(0 0)", 5, "not all zero"),
        ("a.net", "(1 4)", "(-1 -4)", 5, "not negative"),
        ("a.net", "data = (1 4)", "model_data = (Binomial (1, 0.8))", 5, "model_data"),
        ("a.net", "data = (1 4)", "dat = (1 4)", 5, "no 'data'"),
        ("a.net", "(hose |)", "(hose rain)", 6, "a joint potential"),
        ("a.net", "discrete node", "continuous node", 3, "a continuous node is not supported"),
        ("a.net", "discrete node", "decision", 3, "influence diagram"),
        ("a.net", "net {", "class garden {", 1, "object-oriented"),
        ("a.xml", '"nature"', '"utility"', 3, "utility node 'rain' (an influence diagram)"),
        ("a.xml", "0 0 0 1<", "0 0 0<", 9, "too few values"),
        ("a.xml", "<FOR>hose</FOR>", "", 7, "needs one <for>"),
        ("a.xml", "<OUTCOME>on", "<OUTCOME>", 4, "empty name"),
        ("a.xml", "</NETWORK>", "", 10, "mismatched tag"),
        ("a.xml", "DEFINITION", "PROBABILITY", 6, "before version 0.3"),
        ("a.xml", XMLBIF, '<?XML VERSION="1.0"?><BIF>\n<PROBABILITY>', 2, "save it as XMLBIF 0.3"),
        ("a.xml", XMLBIF, XDSL, 1, "expected <bif>, not <smile>. This is GeNIe's XDSL"),
        ("a.xml", XMLBIF, "<ANALYSISNOTEBOOK/>", 1, "XBN is not supported"),
        ("a.xdsl", "deterministic", "noisymax", 4, "noisymax node 'lawn' is not supported"),
        ("a.xdsl", "</nodes>", "</nodes><dynamic/>", 6, "a dynamic network"),
        ("a.xdsl", "</nodes>", '</nodes><extensions><genie app="aGrUM 3"/></extensions>', 4, "in doubt"),
        ("a.xdsl", "wet wet", "wet", 5, "expected 4 resulting states"),
        ("a.xdsl", "wet wet", "wet soaked", 5, "'soaked' is not one of the states"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_fault_is_named_with_its_line(read, name, old, new, line, cause):
    with pytest.raises(ValueError, match=f"{name}, line {line}: .*{re.escape(cause)}"):
        read(name, SAMPLES[name].replace(old, new))


@pytest.mark.parametrize(
    "doctype",
    [
        '<!DOCTYPE BIF [<!ENTITY yes SYSTEM "{folder}/word.txt">]>',
        '<!DOCTYPE BIF [<!ENTITY y "yy"><!ENTITY yes "&y;&y;&y;">]>',
        '<!DOCTYPE BIF SYSTEM "{folder}/words.dtd">',
    ],
)
def test_entities_are_neither_fetched_nor_expanded(read, tmp_path, doctype):
    (tmp_path / "word.txt").write_text("yes")
    (tmp_path / "words.dtd").write_text('<!ENTITY yes "yes">')
    text = XMLBIF.replace("<BIF", doctype.format(folder=tmp_path) + "<BIF").replace(">yes<", ">&yes;<")
    with pytest.raises(ValueError, match="XML entities"):
        read("a.xml", text)


def test_a_huge_table_is_refused_as_it_is_declared(read):
    nodes = [f"n{index}" for index in range(25)]
    text = "".join(f"variable {node} {{ type discrete[4] {{ a b c d }}; }}\n" for node in nodes)
    with pytest.raises(ValueError, match=r"line 26: .*past 50,000,000 entries"):
        read("a.bif", text + f"probability ({' '.join(nodes)}) {{ default 1 0 0 0; }}")


def test_the_size_limit_holds_after_decompression(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="limit of 1,000"):
        read("a.bif.GZ", BIF + " " * 1000)


def test_a_file_of_the_wrong_kind_is_refused_with_the_remedy(read):
    with pytest.raises(ValueError, match=r"suffix '.txt'. Pass format= one of 'bif'"):
        read("a.txt", BIF)
    with pytest.raises(ValueError, match="format='json'"):
        read("a.bif", BIF, format="json")
    with pytest.raises(ValueError, match="Pass its encoding="):
        read("a.bif", BIF.replace("wet", "trempé"), "latin-1")
    with pytest.raises(ValueError, match="not a gzip file"):
        read("a.bif.gz", BIF)


def mutated(text, rng):
    pieces = re.findall(r"\w+|.", text, re.DOTALL)
    odd = [*'"\\/*%|;(){}[]<>&\0', "", '""', "-1", "1e999", "1e308", "nan", "9" * 30, "\u0663", "/*", "//"]
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(pieces))
        pieces[start : start + rng.choice([0, 1, 1, 5, 40])] = [rng.choice(rng.choice([pieces, odd]))]
    return "".join(pieces)


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_text_gives_a_sound_network_or_a_line(read, name):
    rng, refusals = random.Random(0), []
    for _ in range(500):
        try:
            net = read(name, mutated(SAMPLES[name], rng))
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert all(np.allclose(array.sum(axis=-1), 1) for array in net.arrays.values())
    assert 100 < len(refusals) < 500
    assert all(re.search(r", line \d+: ", refusal) for refusal in refusals)


def test_files_from_other_programs_give_their_known_priors(shared_data):
    priors = json.loads((shared_data.parent / "cases" / "network_format_priors.json").read_text())
    assert len(priors) == 13
    for name, expected in priors.items():
        found = BayesNet.read(shared_data / "network_formats" / name).query()
        assert found.keys() == expected.keys()
        for node, marginal in expected.items():
            assert found[node].to_dict() == pytest.approx(marginal, abs=1e-5), (name, node)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("agrum_BIFReader_file3.bif", "line 58: the table of 'n6' has too few values"),
        ("agrum_Pinball_influence_diagram.xdsl", "line 4: .*influence diagram"),
    ],
)
def test_bad_files_from_other_programs_are_refused(shared_data, name, cause):
    with pytest.raises(ValueError, match=cause):
        BayesNet.read(shared_data / "network_formats" / name)


def test_every_published_network_is_read_whole(shared_data):
    paths = list((shared_data / "networks").glob("*.bif.gz"))
    assert len(paths) == 19
    for path in paths:
        assert len(BayesNet.read(path).arrays) == gzip.decompress(path.read_bytes()).count(b"\nvariable ")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", "<bif>" + "<a>" * 100, "nested past the limit of 100"),
        ("a.xdsl", "<smile>" + "<a/>" * 2_000_000, "limit of 2,000,000 tags"),
        ("a.xml", f"<!DOCTYPE bif [<!ATTLIST a {'x CDATA #IMPLIED ' * 101}>]><bif/>", "over 100 attributes"),
        ("a.net", "net { a = " + "(" * 101, "nested past the limit of 100"),
        ("a.bif", f"variable {'x' * 100_000} {{}}", r"'x{299} \.\.\. x{150,200}' has no type"),
    ],
    ids=["deep XML", "many tags", "many attributes", "deep NET", "long name"],
)
def test_odd_shapes_are_refused_briefly(read, name, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(name, text)


@pytest.mark.parametrize(
    ("name", "node", "table"),
    [
        (
            "a.bif",
            "variable {} {{ type discrete[2] {{ a b }}; }}",
            "probability ({} | {}) {{ default 1 0; }}",
        ),
        ("a.net", 'node {} {{ states = ("a" "b"); }}', "potential ({} | {}) {{}}"),
    ],
)
def test_no_table_is_filled_in_a_file_that_passes_the_limit(read, name, node, table):
    parents = [f"n{index}" for index in range(24)]
    text = "".join(map(node.format, [*parents, "x", "y"]))
    text += "".join(table.format(child, " ".join(parents)) for child in "xy")
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="'y' takes the file past"):
            read(name, text)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()
