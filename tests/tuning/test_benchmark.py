from benchmarks import tuning


def test_the_benchmark_trains_and_evaluates_an_adapter(tiny_model, capsys):
    options = "--only evaluation --sample --dtype float32 --evaluated 1 --new-tokens 2 --repeats 0"
    tuning.main([*options.split(), "--model", str(tiny_model)])
    rows = [line.split("|")[1].strip() for line in capsys.readouterr().out.splitlines()[-2:]]
    assert rows == ["Perplexity", "Greedy replies"]
