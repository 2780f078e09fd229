"""The raw text of a training command, prepared as its trainer would prepare it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ckptcheck.commands.chats.checking import check_text
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.commands.vocabularies import own_vocabularies
from ckptcheck.compare.chats import facts
from ckptcheck.compare.data.facts import IdsOutOfRange
from ckptcheck.compare.data.limits import FieldLimits
from ckptcheck.compare.pairing import pair
from ckptcheck.formats.chats.layouts import LAYOUT_COLUMNS
from ckptcheck.formats.chats.raw_files import RawFile, prose_columns, raw_file, raw_folder
from ckptcheck.formats.vocabularies import read_vocabularies
from ckptcheck.frameworks import conventions_of
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import Broken
from ckptcheck.records.log import Log
from ckptcheck.records.options import VocabOptions
from ckptcheck.records.raw_text import ChatTemplate, Recipe, TextPlan
from ckptcheck.records.source import Source
from ckptcheck.records.wording import byte_size, command, path_word
from ckptcheck.shell.disk import shown

# About ten seconds of encoding, on two cores.
MAX_ENCODED_BYTES = 32 << 20

# For a model that has no template, where the trainer brings its own.
_STAND_IN = ChatTemplate(
    "a plain stand-in",
    "{% for m in messages %}{{ m.role }}:\n{{ m.content }}{{ eos_token if m.role == 'assistant' }}\n"
    "{% endfor %}{{ 'assistant:\n' if add_generation_prompt }}",
)
_OF_THE_TEMPLATE = (facts.TemplateRows, facts.TemplateSyntax, facts.MarkersInPieces, facts.StartTwice)
# What is so however the rows are encoded.
_CERTAIN = (Broken, facts.UnreadableRows, facts.NoTemplate, facts.TemplateSyntax)


def check_launched_text(
    job: Job, data: RequiredPath, present: Sequence[RequiredPath], plan: TextPlan, log: Log
) -> bool:
    """False where the rows were not encoded, so that the file is still to be read."""
    source, recipe = Source(shown(data.found.path)), plan.recipe
    files = _files(source, recipe, log)
    if not files:
        _other_layout(source, plan, log)
        return False
    if not plan.evaluates:
        files = [file for file in files if file.split.startswith("train")] or files
    what = f"the rows of {source} as {recipe.trainer} encodes them"
    models = [shown(need.found.path) for need in present if need.role == "weights"]
    if not models:
        log.skip("data", what, "that needs the model and its tokenizer on this machine")
        return False
    tokenizers = [shown(need.found.path) for need in present if need.role == "vocab"]
    if (size := sum(part.size for file in files for part in file.parts)) > MAX_ENCODED_BYTES:
        why = f"it holds {byte_size(size)}, and launch encodes up to {MAX_ENCODED_BYTES >> 20} MB"
        log.skip(
            "data", what, why, source.path, command=_vocab_command(source, tokenizers, models[0], recipe)
        )
        return True
    if plan.has_own_template:
        recipe = recipe._replace(spare_template=_STAND_IN)
    own = Log()
    check_text(files, _limits(models[0], tokenizers), recipe, VocabOptions(), own)
    log.take_coverage(own)
    log.add(*filter(None, (_as_far_as_known(fact, job, plan) for fact in own.facts)))
    if recipe.template:
        log.coverage.settle(recipe.template.path)
    if plan.approximation:
        log.check(f"{what}, approximately: {plan.approximation}")
    return True


def _files(source: Source, recipe: Recipe, log: Log) -> list[RawFile]:
    if source.is_dir():
        return raw_folder(source, recipe, log)
    file = raw_file(source, recipe)
    return [file] if file else []


def _other_layout(source: Source, plan: TextPlan, log: Log) -> None:
    columns: Sequence[str] = ()
    if files := _files(source, Recipe(), Log()):
        source, columns = files[0].source, LAYOUT_COLUMNS[files[0].layout]
    elif source.is_file():
        columns = prose_columns(source)
    recipe = plan.recipe
    if not columns:
        why = f"no layout that {recipe.trainer} takes was recognised there"
        log.skip("data", f"the rows of {source} as {recipe.trainer} encodes them", why)
        return
    spelled = {usual: name for name, usual in recipe.columns.items()}
    wanted = [[spelled.get(name, name) for name in LAYOUT_COLUMNS[each]] for each in recipe.layouts]
    fact = facts.OtherLayout(source.path, columns, recipe.trainer, wanted)
    log.add(replace(fact, severity="warning") if plan.approximation else fact)


def _limits(model: str, tokenizers: Sequence[str]) -> FieldLimits:
    """What is wrong with the model itself has been reported by now."""
    conventions = conventions_of(open_checkpoint(model, None, Log()))
    named = [vocabulary for path in tokenizers for vocabulary in read_vocabularies(Source(path))]
    embeddings = conventions.embeddings()
    return FieldLimits(
        named, pair(embeddings, named), conventions, embeddings, own_vocabularies(conventions, None)
    )


def _as_far_as_known(fact: Fact, job: Job, plan: TextPlan) -> Fact | None:
    if isinstance(fact, IdsOutOfRange) and job.resizes:
        return None
    if not plan.approximation:
        return fact
    if isinstance(fact, facts.EndOutsideMask):
        return None  # Only TRL takes the mask from the template's blocks.
    if plan.has_own_template and isinstance(fact, _OF_THE_TEMPLATE):
        return None
    if isinstance(fact, _CERTAIN):
        return fact
    approximated = facts.Approximated(plan.recipe.trainer, plan.approximation)
    if plan.has_own_template and isinstance(fact, facts.EndIsNoStop):
        return fact.given(approximated, "note")  # Its template may replace the end token.
    return fact.given(approximated, "warning" if fact.is_error else None)


def _vocab_command(data: Source, tokenizers: Sequence[str], model: str, recipe: Recipe) -> str:
    words = [*map(path_word, (data, *tokenizers)), "--checkpoint", path_word(model)]
    if recipe.max_length and recipe.cut != "none":
        words += ["--max-length", str(recipe.max_length)]
    if recipe.template and Source(recipe.template.path).is_file():
        words += ["--template", path_word(recipe.template.path)]
    return command("ckptcheck", "vocab", *words)
