"""Microsoft's DSC, as bnlearn and GeNIe write it. It is much like BIF, with rows labelled by numbers."""

from ppl_models.network.files.blocks import NOISY, Block, lay_out, read_states
from ppl_models.network.files.draft import Draft, Fault
from ppl_models.network.files.scanner import C_COMMENT, Scanner, Syntax

_SYNTAX = Syntax("{}()[]|;:=", comment=C_COMMENT, comment_start="/")


def parse(text: str, draft: Draft) -> None:
    scanner, blocks = Scanner(text, _SYNTAX), []
    while keyword := scanner.take():
        if keyword == "belief":
            scanner.expect("network")
            scanner.name(scanner.take())
        elif keyword in ("properties", "{"):
            scanner.words_until("}", ignoring="{()[];:=")
        elif keyword == "node":
            _read_node(scanner, draft)
        elif keyword == "probability":
            blocks.append(_read_block(scanner))
        else:
            raise scanner.unexpected(keyword, "'belief network', 'node' or 'probability'")
    lay_out(blocks, draft, by_number=True)


def _read_node(scanner: Scanner, draft: Draft) -> None:
    line, node = scanner.line, scanner.node_name()
    while (token := scanner.take()) != "}":
        if token == "type":
            scanner.expect(":")
            draft.add_node(line, node, read_states(scanner, node, ("=", "{")))
        elif token != ";":
            scanner.name(token, "an attribute or '}'")
            scanner.words_until(";", ignoring="()[]:=")
    if node not in draft.states:
        raise Fault(line, f"{node!r} has no type")


def _read_block(scanner: Scanner) -> Block:
    block = Block.open(scanner)
    while (token := scanner.take()) != "}":
        line = scanner.line
        if token == "(":
            block.rows.append((line, scanner.words_until(")"), scanner.words_until(";", ignoring=":=")))
            continue
        words = [scanner.name(token, "a row, 'default' or '}'"), *scanner.words_until(";", ignoring=":=")]
        if token == "default":
            block.add_list(token, line, words[1:])
        elif NOISY.search(" ".join(words)):
            raise block.noisy_gate(line)
        else:
            block.rows.append((line, [], words))
    return block
