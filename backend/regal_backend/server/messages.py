"""The parts of Label Studio's requests that we read. Its token and host name are not among them."""

from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, Field

Id = Annotated[int, Field(ge=0, lt=2**63)]


class Task(TypedDict, total=False):
    id: Id | None


class TaskWithData(Task):
    data: dict[str, Any]


class ProjectMessage(BaseModel):
    project: str = Field(pattern=r"^\d{1,18}(\.\d{1,18})?$", coerce_numbers_to_str=True)

    @property
    def project_id(self) -> int:
        return int(self.project.partition(".")[0])

    @property
    def uid(self) -> str | None:
        return self.project if "." in self.project else None


class Setup(ProjectMessage):
    label_config: str = Field(alias="schema")
    extra_params: Any = None


class Predict(ProjectMessage):
    label_config: str | None = None
    tasks: list[TaskWithData]


class EventProject(BaseModel):
    id: Id


class Event(BaseModel):
    project: EventProject
