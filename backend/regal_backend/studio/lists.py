"""Our tabs in a project's Data Manager, each of which lists some tasks."""

from collections.abc import Collection, Mapping, Sequence

from regal_backend.studio.client import Studio
from regal_backend.studio.tabs import condition
from regal_core.corpus.annotations import Json

SUSPECTS, CONFLICTS, NOVEL = TITLES = ("REGAL: suspects", "REGAL: conflicts", "REGAL: unfamiliar")
_SHOWN = ("id", "annotators", "annotations_results")


def our_tabs(studio: Studio, project_id: int) -> list[Json]:
    return [tab for tab in _tabs(studio, project_id) if _title(tab) in TITLES]


def show_lists(studio: Studio, project_id: int, lists: Mapping[str, Sequence[int]]) -> None:
    """A tab is added when it first has something to show, and stays, since it may be open."""
    tabs = _tabs(studio, project_id)
    if not tabs and any(lists.values()):
        # Label Studio makes up its default tab only while none is stored.
        _add(studio, project_id, {"title": "Default"})
    for title, ids in lists.items():
        # An `in_list` filter would blank the whole Data Manager.
        items = [condition("id", "equal", "Number", n) for n in sorted(ids) or [0]]
        filters = {"conjunction": "or", "items": items}
        tab = next((tab for tab in tabs if _title(tab) == title), None)
        if tab is None and ids:
            _add(studio, project_id, {"title": title, "filters": filters}, _SHOWN)
        elif tab and _listed(tab) != [item["value"] for item in items]:
            kept = {"project": project_id, "data": tab["data"] | {"filters": filters}}
            studio.patch(f"api/dm/views/{tab['id']}/", kept)


def _add(studio: Studio, project_id: int, view: Json, shown: Collection[str] = ()) -> None:
    """With the task's data and the columns in `shown`, or else with Label Studio's usual ones."""
    columns = studio.get("api/dm/columns/", project=project_id)["columns"]
    own = {
        c["id"]: c["visibility_defaults"]
        for c in columns
        if "parent" not in c and "children" not in c
    }
    hidden = {mode: [n for n in own if not own[n][mode]] for mode in ("explore", "labeling")}
    if shown:
        hidden["explore"] = [name for name in own if name not in shown]
    names = {mode: [f"tasks:{name}" for name in listed] for mode, listed in hidden.items()}
    studio.post("api/dm/views/", {"project": project_id, "data": view | {"hiddenColumns": names}})


def _tabs(studio: Studio, project_id: int) -> list[Json]:
    return list(studio.get("api/dm/views/", project=project_id))


def _title(tab: Json) -> str:
    return str((tab["data"] or {}).get("title"))


def _listed(tab: Json) -> list[object]:
    return [item["value"] for item in (tab["data"].get("filters") or {}).get("items", [])]
