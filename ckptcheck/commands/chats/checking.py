"""Send every row of raw text through the model's tokenizer and template, and check the ids."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import closing

from ckptcheck.commands.chats.showing import show_text
from ckptcheck.commands.vocabularies import stop_ids
from ckptcheck.compare.chats.facts import NoGenerationBlocks, NoTemplate, TemplateSyntax
from ckptcheck.compare.chats.rows import flawed_rows, special_tokens, split_markers
from ckptcheck.compare.data.ids import ids_out_of_range, long_sequences, unless_explained
from ckptcheck.compare.data.limits import FieldLimits
from ckptcheck.compare.data.origin import foreign_data
from ckptcheck.compare.values import ZeroRows
from ckptcheck.files.locate import locate
from ckptcheck.formats.chats.chunks import field_of
from ckptcheck.formats.chats.encoding import TextSetup
from ckptcheck.formats.chats.pipeline import TextPipeline, is_pipeline, pipeline_of
from ckptcheck.formats.chats.raw_files import RawFile
from ckptcheck.formats.chats.templates import Renderer, templates_in
from ckptcheck.formats.checkpoints.summaries import untrained_rows
from ckptcheck.formats.datasets.scan import scan
from ckptcheck.records.dataset import Bound, Scanned
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Table
from ckptcheck.records.log import Log
from ckptcheck.records.options import VocabOptions
from ckptcheck.records.raw_text import Recipe, TextTally
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.source import Source
from ckptcheck.records.wording import count, listing
from ckptcheck.rules.histogram import histogram
from ckptcheck.rules.raw_text import length_table


def check_text(
    files: Sequence[RawFile], limits: FieldLimits, recipe: Recipe, options: VocabOptions, log: Log
) -> None:
    paths = [file.source.path for file in files]
    name = listing(paths, 2)
    bound, file = _tokenizer(limits, name)
    pipeline = pipeline_of(file, recipe.end_token, recipe.added_tokens)
    templates = {"default": recipe.template} if recipe.template else templates_in(file.parent)
    if recipe.spare_template:
        templates.setdefault("default", recipe.spare_template)
    setup = TextSetup(pipeline, templates, recipe, _stops(pipeline, limits))
    field = field_of(name, files, setup)
    # The text's length has the limit of an input, whatever its file is called.
    bound = limits.completed(field_of("input_ids", (), setup), bound)
    (scanned,) = scan([(field, bound)], log, options.scheduler)
    tally = scanned.whole.text or TextTally()
    log.coverage.settle(*paths)
    log.extra["data"] = {
        "rows": tally.rows.total(),
        "tokens": tally.tokens,
        "trained_tokens": tally.trained_tokens,
    }
    _check_template(setup, tally, name, log)
    log.add(*flawed_rows(tally, recipe))
    if not tally.encoded_rows:
        log.stopped_early = True
        return
    _check_special_tokens(setup, tally, log)
    known = list(log.facts)
    log.add(*[unless_explained(fact, known) for fact in ids_out_of_range([scanned])])
    log.add(*long_sequences([scanned]), *foreign_data(scanned))
    _log_coverage(files, scanned, setup, tally, log)
    _check_trained_rows(scanned, pipeline, limits, log)
    log.tables += [_summary(files, scanned), length_table(tally, recipe)]
    if options.histogram:
        log.tables.append(Table(f"ids of {name}", (), histogram(scanned)))
    if options.show:
        show_text(files, setup, options.show, log)


def _tokenizer(limits: FieldLimits, data: str) -> tuple[Bound, Source]:
    """One that was named as a PATH, or else the checkpoint's own."""
    bounds = [limits.of_vocabulary(vocabulary) for vocabulary in limits.vocabularies]
    bounds += [limits.of_embedding(p.embedding) for p in limits.own if p.embedding.role in WORD_ROLES]
    found = [(bound, bound.vocabulary) for bound in bounds if bound.vocabulary and not bound.is_classes]
    if not found:
        raise CannotCheck(f"{data} holds raw text, and no tokenizer was found; name one as another PATH")
    bound, vocabulary = found[0]
    if not is_pipeline(vocabulary):
        raise CannotCheck(
            f"{data} holds raw text, which only a tokenizer.json can encode here, and {vocabulary.path} is "
            "none; transformers writes one with save_pretrained"
        )
    return bound, locate(vocabulary.path)


def _stops(pipeline: TextPipeline, limits: FieldLimits) -> frozenset[int]:
    """The Trainer adds the tokenizer's end token to those of the generation config."""
    own = pipeline.id_of("eos_token")
    if own is None or limits.conventions is None:
        return frozenset()
    stated = stop_ids(limits.conventions.checkpoint)
    if not any(type(index) is int for index in stated):
        in_config = limits.conventions.checkpoint.settings.get("eos_token_id")
        stated = in_config if isinstance(in_config, list) else [in_config]
    return frozenset(index for index in (own, *stated) if type(index) is int and 0 <= index < 1 << 31)


def _check_template(setup: TextSetup, tally: TextTally, data: str, log: Log) -> None:
    if rows := tally.flaws.get("no template"):
        log.add(NoTemplate(setup.pipeline.file.parent.path, data, rows.count))
    template = setup.templates.get("default")
    if template and setup.recipe.needs_blocks and not re.search(r"\{%-?\s*generation\s*-?%\}", template.text):
        log.add(NoGenerationBlocks(template.path, tally.encoded_rows, severity="warning"))
    if template and (rows := tally.flaws.get("refused")):
        with closing(Renderer(template, {})) as renderer:
            if renderer.syntax_error:
                log.add(TemplateSyntax(template.path, renderer.syntax_error, rows.count))
                del tally.flaws["refused"]


def _check_special_tokens(setup: TextSetup, tally: TextTally, log: Log) -> None:
    pipeline = setup.pipeline
    markers = split_markers(tally, "".join(template.text for template in setup.templates.values()))
    pieces = {marker: len(pipeline.tokenizer.encode(marker, add_special_tokens=False)) for marker in markers}
    stops = [pipeline.tokenizer.id_to_token(index) or f"id {index}" for index in sorted(setup.stops)]
    start = pipeline.named_tokens.get("bos_token", "")
    log.add(*special_tokens(tally, setup.recipe, pipeline.file.path, start, stops, pieces))


def _check_trained_rows(scanned: Scanned, pipeline: TextPipeline, limits: FieldLimits, log: Log) -> None:
    """A base model often has rows for the markers of a chat, which no text of its training held."""
    counts, embedding = scanned.whole.counts, scanned.bound.embedding
    if counts is None or embedding is None or limits.conventions is None:
        return
    checkpoint, padding = limits.conventions.checkpoint, limits.conventions.special_ids().get("pad")
    added = sorted(pipeline.tokenizer.get_added_tokens_decoder())
    used = [index for index in added if index < len(counts) and counts[index] and index != padding]
    tables = {name: checkpoint.tensors[name] for name, axis in embedding.axes.items() if axis == 0}
    found = {name: untrained_rows(tensor, used) for name, tensor in tables.items()}
    if used and any(rows is not None for rows in found.values()):
        log.check(f"that the rows of {count(len(used), 'special token')} in use were trained")
    if names := tuple(name for name, rows in found.items() if rows):
        rows = sorted({row for name in names for row in found[name] or ()})
        log.add(ZeroRows(checkpoint.path, rows, scanned.bound.vocabulary, keys=names, severity="warning"))


def _log_coverage(
    files: Sequence[RawFile], scanned: Scanned, setup: TextSetup, tally: TextTally, log: Log
) -> None:
    pipeline, name = setup.pipeline, scanned.field.name
    has_chats = any(file.has_chats for file in files) and "default" in setup.templates
    way = f"{pipeline.file}{' and the chat template' if has_chats else ''}"
    log.check(f"{count(tally.encoded_rows, 'row')} of {name} through {way}")
    if tally.tokens:
        log.check(f"all {tally.tokens:,} ids against {scanned.bound.limit.origin}")
    if scanned.bound.positions:
        log.check(f"the lengths of {name} against the model's positions")
    if setup.recipe.max_length is None:
        log.skip("data", "what the trainer cuts off", "pass --max-length", matters=False)
    if not setup.stops:
        why = "that needs --checkpoint, and a tokenizer with an end token"
        log.skip("data", "whether generation stops where answers end", why, matters=False)
    if not pipeline.is_exact:
        why = f"{pipeline.file} was followed, and that class may split some text otherwise"
        log.skip("data", f"what {pipeline.class_name} changes", why, matters=False)
    if rows := tally.flaws.get("media"):
        why = "the model's processor adds tokens for them; check the encoded data instead"
        log.skip("data", f"the images and other media in {count(rows.count, 'row')}", why)


def _summary(files: Sequence[RawFile], scanned: Scanned) -> Table:
    rows = []
    for split, part in scanned.splits.items():
        tally = part.text or TextTally()
        layouts = listing(dict.fromkeys(file.layout for file in files if file.split == split))
        trained = f"{tally.trained_tokens:,} ({tally.trained_tokens / max(tally.tokens, 1):.0%})"
        rows.append((split or "-", layouts, f"{tally.rows.total():,}", f"{tally.tokens:,}", trained))
    return Table(scanned.field.name, ("split", "layout", "rows", "tokens", "trained"), tuple(rows))
