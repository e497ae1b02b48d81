"""Data Manager tabs, for projects that we created."""

from collections.abc import Mapping, Sequence

from regal_backend.studio.client import Studio
from regal_core.corpus.annotations import Json

_OWN_COLUMNS = """id inner_id completed_at total_annotations cancelled_annotations total_predictions
    annotators annotations_results annotations_ids predictions_score predictions_model_versions
    predictions_results file_upload storage_filename created_at updated_at updated_by avg_lead_time
    draft_exists"""


def add_tab(
    studio: Studio,
    project_id: int,
    title: str,
    widths: Mapping[str, int],
    *,
    data_keys: Sequence[str] = (),
    order: str = "tasks:id",
    filters: Sequence[Json] = (),
) -> None:
    """The tab shows the columns in `widths`, and beside an open task only the first of them.

    Of the task's data, it can hide only `data_keys`.
    """
    columns = [*_OWN_COLUMNS.split(), *(f"data.{key}" for key in data_keys)]
    shown = {"explore": list(widths), "labeling": list(widths)[:1]}
    hidden = {
        mode: [f"tasks:{column}" for column in columns if column not in kept]
        for mode, kept in shown.items()
    }
    view = {
        "title": title,
        "ordering": [order],
        "filters": {"conjunction": "and", "items": list(filters)},
        "hiddenColumns": hidden,
        "columnsWidth": {f"tasks:{column}": width for column, width in widths.items()},
    }
    studio.post("api/dm/views/", {"project": project_id, "data": view})


def condition(field: str, operator: str, kind: str, value: object) -> Json:
    return {"filter": f"filter:tasks:{field}", "operator": operator, "type": kind, "value": value}
