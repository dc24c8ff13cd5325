"""What child processes do for a study: check it, run a part of it, and combine the parts."""

import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import orjson

import engine
from engine.progress import Progress
from engine.studies.table import Study, StudyArguments, Subject
from service.errors import MemoryLimitError, in_units
from service.results import write_mat, write_npz
from service.storage.files import DatasetFiles, ResultFile
from service.storage.study_files import PartFile, StudyFile
from service.workers import child

# A part starts no piece after this long. It is what a fit may wait for a worker, and dwarfs a part's overhead.
PART_SECONDS = 0.5


@dataclass(frozen=True)
class Source:
    """All that defines a study, light enough to send to a child."""

    dataset: DatasetFiles
    fit: ResultFile
    arguments_json: str

    def study(self) -> Study:
        options = engine.parse_options(self.fit.tree()["options"])
        data = self.dataset.load().split(options.variables, options.inputs)
        arguments: StudyArguments = engine.parse_study(orjson.loads(self.arguments_json))
        return Study(Subject(self.fit.model(), options, data), arguments)


def load_kinds() -> None:
    for kind in engine.STUDIES.values():
        import_module(kind.module)


def check(source: Source, limit: int) -> tuple[int, int]:
    """Refuse what cannot be studied. Returns the number of pieces, and the bytes that one run may need."""
    study = source.study()
    study.check()
    if (needed := study.memory_needed()) > limit:
        raise MemoryLimitError(
            f"This study needs about {in_units(needed)} of memory, and the limit is {in_units(limit)} "
            "(`max_memory`). Ask for a smaller study, or use a larger server."
        )
    return len(study.pieces), needed


def run_part(source: Source, pieces: range, target: Path) -> int:
    """Run the first of these pieces, and as many more as there is time for. Returns how many."""
    study, outcomes = source.study(), {}
    deadline = time.monotonic() + PART_SECONDS
    for piece in pieces:
        child.parent.report(Progress("refitting"))
        outcomes[piece] = study.run_piece(piece, child.parent.report)
        if time.monotonic() > deadline:
            break
    PartFile(target).save(outcomes)
    return len(outcomes)


def combine(source: Source, parts: list[PartFile], target: Path) -> None:
    study = source.study()
    outcomes = {piece: outcome for part in parts for piece, outcome in part.load().items()}
    StudyFile(target).save(study.combine([outcomes[piece] for piece in range(len(study.pieces))]))


def export(target: Path, result: StudyFile, wanted: list[str], format: str) -> None:
    (write_npz if format == "npz" else write_mat)(result.tree(wanted), target)
