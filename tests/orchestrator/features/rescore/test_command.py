import re

from tests.harness import role


def test_a_rescoring_shows_its_price_and_keeps_to_a_budget(memsweep, provider):
    memsweep.run(file := memsweep.sweep(benchmark={"name": "sample", "conversations": "0"}))
    rescore = ("judge", "rescore", file.stem, "--with", memsweep.sweep(judge=role(provider, "judge")))

    paused = memsweep(*rescore, "--workers", 0, "--budget", 1e-9, code=3).err
    assert not provider.calls and "higher --budget" in paused
    memsweep(*rescore, "--workers", 0, "--budget", 1)

    assert int(re.search(r"up to (\d+) model calls: about \$0\.00", paused)[1]) == len(provider.calls)
    unpriced = ("--model", "unlisted", "--set", f"judge.base_url={provider.url}", "--budget", 1)
    assert "no known price" in memsweep(*rescore[:3], *unpriced, code=2).err
