import json
import subprocess

import pytest

from ckptcheck.formats.vocabularies import read_vocabularies
from ckptcheck.records.source import Source
from tests.models import write
from tests.support import ask

HEALTHY = {
    "plain": b"a 3\nb 2\n",
    "crlf": b"a 3\r\nb 2\r\n",
    "cr": b"a 3\rb 2\r",
    "no last newline": b"a 3\nb 2",
    "trailing spaces": b"a 3  \nb 2\t\n",
    "odd tokens": "a b 3\n\u2028 2\n\x85x 1\n  1\n".encode(),
    "overwrite": b"a 3\nb 1 #fairseq:overwrite\na 1 #fairseq:overwrite\n",
}
REFUSED = {
    "blank line": b"a 3\n\nb 2\n",
    "blank last line": b"a 3\nb 2\n\n",
    "tab": b"a\t3\n",
    "score": b"a -1.5\n",
    "no count": b"a\n",
    "repeat": b"a 3\nb 2\na 1\n",
    "special": b"<unk> 3\n",
    "latin-1": b"caf\xe9 3\n",
    "utf-16": "a 3\n".encode("utf-16"),
}
MISREAD = {"byte order mark": b"\xef\xbb\xbfa 3\n", "two spaces": b"a  3\n"}

LOAD_EACH = """
import json, sys
from fairseq.data import Dictionary
answers = []
for path in sys.argv[1:]:
    try:
        dictionary = Dictionary.load(path)
        answers.append([len(dictionary), dictionary.indices])
    except Exception:
        answers.append(None)
json.dump(answers, open("answers.json", "w"))
"""


@pytest.mark.parametrize("name", HEALTHY)
def test_a_dictionary_that_fairseq_reads_is_quiet(name):
    ask("vocab", write("dict.txt", HEALTHY[name])).assert_clean()


@pytest.mark.parametrize("name", REFUSED | MISREAD)
def test_a_flawed_dictionary_is_one_finding_with_its_line(name):
    finding = ask("vocab", write("dict.en.txt", (REFUSED | MISREAD)[name])).only("vocab-malformed")
    assert (finding["severity"], finding["path"]) == ("error", "dict.en.txt")
    assert finding["line"] >= 1


def test_ids_and_refusals_are_real_fairseqs(fairseq_python):
    paths = [write(f"dict.{n}.txt", content) for n, content in enumerate((HEALTHY | REFUSED).values())]
    subprocess.run([fairseq_python, "-c", LOAD_EACH, *paths], check=True, capture_output=True)
    ours = [read_vocabularies(Source(path))[0] for path in paths]
    with open("answers.json") as answers:
        assert [None if v.refused else [v.size, v.ids] for v in ours] == json.load(answers)


def test_a_dictionary_under_another_name_is_known_by_its_counts():
    assert read_vocabularies(Source(write("words.bak", "a 9\nb 4\nc 4\n")))[0].size == 7
