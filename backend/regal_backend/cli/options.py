"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    Path,
    Argument(metavar="DATA", help="CSV, TSV, JSON Lines, JSON, Parquet, xlsx or one text a line."),
]
Output = Annotated[
    Path, Option("--output", "-o", help="The file to write. Its extension chooses the format.")
]
Rules = Annotated[
    list[Path] | None, Option(help="A .rules or .tal file. Can be given several times.")
]
TextColumn = Annotated[str | None, Option(help="The column that holds the text.")]
LabelColumn = Annotated[str | None, Option(help="The column that holds annotations.")]
Labels = Annotated[
    str | None, Option(help="The labels, as A,B. By default, those of the rules and annotations.")
]
Kind = Annotated[
    str, Option(metavar="KIND", help="The kind: classification, multilabel, spans or answers.")
]
Question = Annotated[str | None, Option(help="For answers: one question for every row.")]
QuestionColumn = Annotated[str | None, Option(help="For answers: the column of questions.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else.")]
ProjectId = Annotated[int, Option(min=1, help="The number after /projects/ in its address.")]
AnyProject = Annotated[int | None, Option(min=1, help="One project. By default, all connected.")]
DryRun = Annotated[bool, Option("--dry-run", help="List the changes without making them.")]
MinScore = Annotated[float, Option(min=0, max=1, help="Give no result to rows that score less.")]
SaveModel = Annotated[Path | None, Option(help="A folder to save the model in.")]
