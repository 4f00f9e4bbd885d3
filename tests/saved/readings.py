"""What a user reads from a fit, as plain data."""

import ppl_models as zoo


def readings(fit):
    match fit.model.data_kind:
        case "nodes":
            tables = {"table": fit.table("wet"), "query": fit.query(["rain"], {"wet": "yes"})["rain"]}
        case "features":
            tables = {"predict_proba": fit.predict_proba(fit.training.source, rule="map")}
        case "documents" if type(fit.model) is zoo.TopicModel:  # A file holds no program.
            tables = {"topics": fit.topics, "doc_topics": fit.doc_topics}
        case "documents" if isinstance(fit.corpus, zoo.Corpus) and "year" in fit.corpus.metadata:
            tables = {"topics": fit.topics, "transform": fit.transform(fit.corpus[2:])}
        case "documents":
            tables = {"topics": fit.topics, "transform": fit.transform(["The CAFÉ match"])}
        case "sequences":
            tables = {
                "transitions": fit.table("transitions"),
                "emissions": fit.emissions,
                "states": fit.states(),
            }
        case _:
            tables = {"summary": fit.summary()}
    return {
        name: {
            "labels": [" | ".join(map(str, axis)) for axis in table.axes],
            "values": " ".join(f"{value:.6g}" for value in table.to_numpy(float).ravel()),
        }
        for name, table in tables.items()
    }
