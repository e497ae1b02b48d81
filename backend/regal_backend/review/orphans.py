"""Rules projects whose parent was deleted. Label Studio sends no webhook for that."""

from collections.abc import Collection, Iterator

from regal_backend.review.project_setup import parent_uid
from regal_backend.review.rules_project import RulesProject
from regal_backend.studio.client import Studio


def redact_orphaned_projects(studio: Studio, redacted_uids: Collection[str] = ()) -> Iterator[str]:
    """Remove the examples from every rules project whose parent no longer exists.

    Args:
        studio: The Label Studio to search.
        redacted_uids: The uids of parents whose rules projects need no second pass.

    Yields:
        The uid of each deleted parent, after its rules project is redacted.
    """
    projects = list(studio.projects())
    existing_uids = {project.uid for project in projects}
    for project in projects:
        uid = parent_uid(project)
        if uid is None or uid in existing_uids or uid in redacted_uids:
            continue
        # The list is paged, so it can miss a project when another is deleted meanwhile.
        parent = studio.project(int(uid.partition(".")[0]))
        if parent is None or parent.uid != uid:
            RulesProject(studio, project).remove_examples()
            yield uid
