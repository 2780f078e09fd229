"""fairseq's `dict.*.txt`: a token, a space and a count on each line, after four implicit special tokens."""

from __future__ import annotations

import re

from ckptcheck.files.preprocess_log import read_log
from ckptcheck.files.text import decoded, encoding_of, head_text, read_bytes
from ckptcheck.formats.vocabularies.data_bin import DATA_NAME, DICTIONARY_NAME, FILLER, SPECIALS
from ckptcheck.formats.vocabularies.labels import names_classes
from ckptcheck.formats.vocabularies.malformed import malformed, quoted
from ckptcheck.records.facts.files import Flaw
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import count

MIN_DISTINCT_SHARE = 0.75
_OVERWRITE = " #fairseq:overwrite"
_COUNTED_LINE = re.compile(rf".+ (\d+)({_OVERWRITE})?\s*")
_ESCAPED_BYTE = re.compile(r"[\udc80-\udcff]")
_REFUSED = "fairseq would refuse to load it"
_SAVE_AS_UTF8 = "Save the file as UTF-8 without a byte order mark"


def read(source: Source) -> list[Vocabulary]:
    named = DICTIONARY_NAME.fullmatch(source.name)
    if not named and not _looks_counted(source):
        return []
    refusals: list[Flaw] = []
    misreadings: list[Flaw] = []
    overwritten: list[Flaw] = []
    lines = _lines(source, refusals, misreadings)
    ids = {token: index for index, token in enumerate(SPECIALS.values())}
    counts = [0] * len(ids)
    for number, line in enumerate(lines, 1):
        text = line.rstrip()
        token, space, field = text.removesuffix(_OVERWRITE).rpartition(" ")
        try:
            frequency = int(field if space else "")
        except ValueError:
            refusals.append(_bad_line(number, text))
            continue
        if token in ids and not text.endswith(_OVERWRITE):
            refusals.append(_repeat(number, token, ids[token]))
        elif token in SPECIALS.values():
            effect = f"text then encodes it as {len(counts)}, while fairseq itself goes on using {ids[token]}"
            advice = (
                "Delete the lines of <s>, <pad>, </s> and <unk>, unless a checkpoint was trained with them"
            )
            overwritten.append(Flaw(number, f"gives {quoted(token)} a second id", effect, advice))
        elif token.endswith(" ") and token.strip():
            effect = "fairseq keeps the first space as part of the token, so no text ever matches it"
            misreadings.append(
                Flaw(number, f"has two spaces after {quoted(token.rstrip())}", effect, "Leave one space")
            )
        ids[token] = len(counts)
        counts.append(frequency)
    language = (named["language"] or "") if named else source.name.rpartition(".")[0]
    vocabulary = Vocabulary(
        source.path,
        "fairseq",
        ids,
        len(counts),
        name=language,
        role=_role(source, language) if named else "",
        specials={purpose: index for index, purpose in enumerate(SPECIALS)},
        size_reason=f"{count(len(lines), 'line')} plus {len(SPECIALS)} special tokens",
        counts=counts,
        texts=_texts(source.parent, language) if named else {},
        fillers=frozenset(token for token in ids if token.startswith("madeup") and FILLER.fullmatch(token)),
        ends_lines=True,
        refused=bool(refusals),
        remarks=malformed(source.path, refusals + misreadings)
        or malformed(source.path, overwritten, "warning"),
    )
    return [vocabulary]


def _looks_counted(source: Source) -> bool:
    lines = [line for line in (head_text(source) or "").split("\n")[:50] if line.strip()]
    matches = [_COUNTED_LINE.fullmatch(line) for line in lines[:-1] or lines]
    numbers = [match[1] for match in matches if match]
    # Numbers that count up from 0 or 1 are ids, not frequencies.
    are_ids = any(numbers == [str(n + start) for n in range(len(numbers))] for start in (0, 1))
    # `Windows 7` and `Windows 10` are names, as is each line of a list that is called labels.
    tokens = {match[0].rpartition(" ")[0] for match in matches if match}
    are_names = len(tokens) < MIN_DISTINCT_SHARE * len(numbers) or names_classes(source)
    return bool(numbers) and all(matches) and not are_ids and not are_names


def _lines(source: Source, refusals: list[Flaw], misreadings: list[Flaw]) -> list[str]:
    raw = read_bytes(source)
    encoding = encoding_of(raw)
    if encoding == "utf-8-sig":
        effect = "fairseq reads the mark as part of the first token, so no text ever matches that token"
        misreadings.append(Flaw(1, "starts with a byte order mark", effect, _SAVE_AS_UTF8))
    elif encoding != "utf-8":
        refusals.append(Flaw(1, f"is saved as {encoding.upper()}", _REFUSED, _SAVE_AS_UTF8))
    text = decoded(raw, "surrogateescape" if encoding.startswith("utf-8") else "replace")
    if bad := _ESCAPED_BYTE.search(text):
        line = text.count("\n", 0, bad.start()) + 1
        refusals.append(Flaw(line, "is not valid UTF-8", _REFUSED, _SAVE_AS_UTF8))
    # Not splitlines: U+2028 and U+0085 can be tokens.
    return text.removesuffix("\n").split("\n")


def _bad_line(number: int, text: str) -> Flaw:
    if not text:
        return Flaw(number, "has a blank line", _REFUSED, "Delete the blank lines")
    if "\t" in text:
        advice = (
            "Write each token, one space and a whole number, and leave out <s>, <pad>, </s> and <unk>; "
            "a SentencePiece .vocab file has tabs and scores instead"
        )
        return Flaw(number, "has a tab where a space and a count belong", _REFUSED, advice)
    advice = "End each line with a space and a whole number; 1 will do"
    return Flaw(number, f"has no whole count after {quoted(text)}", _REFUSED, advice)


def _repeat(number: int, token: str, earlier: int) -> Flaw:
    advice = f"Delete the repeat, or keep its row and the ids after it by ending the line with{_OVERWRITE}"
    if earlier < len(SPECIALS):
        return Flaw(number, f"lists {quoted(token)}, which fairseq adds by itself", _REFUSED, advice)
    first = earlier - len(SPECIALS) + 1
    return Flaw(number, f"lists {quoted(token)} twice, on lines {first} and {number}", _REFUSED, advice)


def _role(source: Source, language: str) -> str:
    """Without -s and -t, fairseq takes the direction from the names of the data files."""
    for sibling in source.parent.children() if language else ():
        data = DATA_NAME.fullmatch(sibling.name)
        if data and data["source"]:
            return {data["source"]: "source", data["target"]: "target"}.get(language, "")
    return ""


def _texts(folder: Source, language: str) -> dict[str, str]:
    prefixes = read_log(folder).prefixes
    ending = f".{language}" if language else ""
    files = [Source(prefix + ending) for listed in prefixes.values() for prefix in listed.split(",")]
    return prefixes if all(file.is_file() for file in files) else {}
