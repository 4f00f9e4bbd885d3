"""What a user reads from a fit, as plain data."""

import ppl_models as zoo


def readings(fit):
    if isinstance(getattr(fit, "model", None), zoo.BayesNet):
        tables = {"table": fit.table("wet"), "query": fit.query(["rain"], {"wet": "yes"})["rain"]}
    elif hasattr(fit, "most_telling"):
        tables = {"predict_proba": fit.predict_proba(fit.training.source, rule="map")}
    else:
        topics = fit.topics if hasattr(fit, "topics") else fit.components
        tables = {"topics": topics, "transform": fit.transform(["The CAFÉ match"])}
    return {
        name: {
            "labels": [" | ".join(map(str, axis)) for axis in table.axes],
            "values": " ".join(f"{value:.6g}" for value in table.to_numpy(float).ravel()),
        }
        for name, table in tables.items()
    }
