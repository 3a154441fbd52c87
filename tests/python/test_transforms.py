"""Beam's core transforms give the right elements."""

from typing import NamedTuple

import apache_beam as beam
from apache_beam import pvalue


def sort_values(pair):
    return pair[0], sorted(pair[1])


def test_tagged_outputs_and_several_consumers(server, outputs):
    def classify(number):
        yield number
        yield pvalue.TaggedOutput("odd" if number % 2 else "even", number)
        yield pvalue.TaggedOutput("unread", number)

    with server.pipeline() as p:
        tagged = (
            p
            | beam.Create(range(10))
            | beam.FlatMap(classify).with_outputs("odd", "even", "unread", "unused", main="all")
        )
        outputs["all"] = tagged.all
        outputs["odd"] = tagged.odd | beam.Reshuffle()
        outputs["even sum"] = tagged.even | beam.CombineGlobally(sum)
        outputs["even mean"] = tagged.even | beam.combiners.Mean.Globally()
        outputs["unused"] = tagged.unused
        outputs["second root"] = p | "Other" >> beam.Create(["x"])

    assert outputs["all"] == list(range(10))
    assert outputs["odd"] == [1, 3, 5, 7, 9]
    assert outputs["even sum"] == [20]
    assert outputs["even mean"] == [4.0]
    assert outputs["unused"] == []
    assert outputs["second root"] == ["x"]


def test_flatten_with_mixed_coders(server, outputs):
    with server.pipeline() as p:
        a = p | "A" >> beam.Create([("a", 1)])
        b = p | "B" >> beam.Create(["x"])
        c = p | "C" >> beam.Create([2.5])
        grouped = a | beam.GroupByKey()
        mixed = (a, b) | "Mixed" >> beam.Flatten()
        chained = (mixed, c) | "Chained" >> beam.Flatten()
        with_groups = (grouped, b) | "WithGroups" >> beam.Flatten()

        outputs["grouped"] = grouped | beam.Map(sort_values)
        outputs["mixed"] = mixed | "ShowMixed" >> beam.Map(repr)
        outputs["chained"] = chained | beam.Reshuffle() | "ShowChained" >> beam.Map(repr)
        outputs["with groups"] = with_groups | beam.Map(
            lambda element: repr(element if element == "x" else sort_values(element))
        )
        outputs["twice"] = (b, b) | "Twice" >> beam.Flatten()

    assert outputs["grouped"] == [("a", [1])]
    assert outputs["mixed"] == ["'x'", "('a', 1)"]
    assert outputs["chained"] == ["'x'", "('a', 1)", "2.5"]
    assert outputs["with groups"] == ["'x'", "('a', [1])"]
    assert outputs["twice"] == ["x", "x"]


def test_grouping(server, outputs):
    pairs = [(key, value) for value in range(50) for key in ("", "é", "k" * 300)]
    with server.pipeline() as p:
        keyed = p | beam.Create(pairs)
        others = p | "Others" >> beam.Create([("é", "left"), ("alone", "right")])
        outputs["groups"] = keyed | beam.GroupByKey() | beam.Map(sort_values)
        outputs["sums"] = keyed | beam.CombinePerKey(sum).with_hot_key_fanout(3)
        outputs["joined"] = (
            (keyed, others)
            | beam.CoGroupByKey()
            | beam.MapTuple(lambda key, sides: (key, len(list(sides[0])), list(sides[1])))
        )
        outputs["tuple keys"] = (
            keyed | beam.MapTuple(lambda _, value: (value % 2, None)) | beam.Distinct()
        )

    keys = sorted({key for key, _ in pairs})
    assert outputs["groups"] == [(key, list(range(50))) for key in keys]
    assert outputs["sums"] == [(key, 1225) for key in keys]
    assert outputs["joined"] == [
        ("", 50, []),
        ("alone", 0, ["right"]),
        ("k" * 300, 50, []),
        ("é", 50, ["left"]),
    ]
    assert outputs["tuple keys"] == [(0, None), (1, None)]


def test_empty_pcollections(server, outputs):
    with server.pipeline() as p:
        empty = p | beam.Create([("k", 1)]) | beam.Filter(lambda _: False)
        outputs["groups"] = empty | beam.GroupByKey()
        outputs["reshuffled"] = empty | beam.Reshuffle()
        outputs["count"] = empty | beam.combiners.Count.Globally()
        outputs["no inputs"] = () | beam.Flatten(pipeline=p)

    assert outputs["groups"] == outputs["reshuffled"] == outputs["no inputs"] == []
    assert outputs["count"] == [0]


def test_a_pipeline_with_no_transforms(server):
    assert server.pipeline().run().wait_until_finish() == "DONE"


def test_side_inputs(server, outputs):
    with server.pipeline() as p:
        main = p | "Main" >> beam.Create(["a", "b", "missing"])
        numbers = p | "Numbers" >> beam.Create(range(1000))
        pairs = p | "Pairs" >> beam.Create([("a", 1), ("b", 2), ("a", 3)])
        sums = pairs | beam.CombinePerKey(sum)
        empty = pairs | beam.Filter(lambda _: False)

        outputs["iterable"] = main | beam.Map(
            lambda _, side: (sum(side), sum(side)), pvalue.AsIter(numbers)
        )
        outputs["dict"] = main | beam.Map(
            lambda key, side: (key, side.get(key)), pvalue.AsDict(sums)
        )
        outputs["multimap"] = main | beam.Map(
            lambda key, side: (key, sorted(side[key])), pvalue.AsMultiMap(pairs)
        )
        outputs["empty"] = main | "Empty" >> beam.Map(
            lambda key, items, lookup, single: (items, list(lookup[key]), single),
            pvalue.AsList(empty),
            pvalue.AsMultiMap(empty),
            pvalue.AsSingleton(empty, default_value="default"),
        )
        outputs["itself"] = main | "Itself" >> beam.Map(
            lambda _, side: sorted(side), pvalue.AsList(main)
        )
        outputs["groups"] = main | "Groups" >> beam.Map(
            lambda key, side: sorted(side.get(key, [])), pvalue.AsDict(pairs | beam.GroupByKey())
        )

    assert outputs["iterable"] == [(499500, 499500)] * 3
    assert outputs["dict"] == [("a", 4), ("b", 2), ("missing", None)]
    assert outputs["multimap"] == [("a", [1, 3]), ("b", [2]), ("missing", [])]
    assert outputs["empty"] == [([], [], "default")] * 3
    assert outputs["itself"] == [["a", "b", "missing"]] * 3
    assert outputs["groups"] == [[], [1, 3], [2]]


class Shop(NamedTuple):
    name: str
    floor: int


class Sale(NamedTuple):
    shop: Shop
    price: float
    note: str | None
    tags: list[str]
    stock: dict[str, int]


def test_rows(server, outputs):
    beam.coders.registry.register_coder(Shop, beam.coders.RowCoder)
    beam.coders.registry.register_coder(Sale, beam.coders.RowCoder)
    sales = [
        Sale(Shop("north", -1), 1.5, None, [], {}),
        Sale(Shop("north", -1), 2.0, "gift", ["red", "big"], {"red": 2}),
        Sale(Shop("south", 2**40), 4.0, "", ["blue"], {"blue": 0}),
    ]
    with server.pipeline() as p:
        rows = p | beam.Create(sales).with_output_types(Sale)
        outputs["rows"] = rows | beam.Reshuffle()
        outputs["row keys"] = (
            rows
            | beam.Map(lambda sale: (sale.shop, sale)).with_output_types(tuple[Shop, Sale])
            | beam.GroupByKey()
            | beam.Map(sort_values)
        )
        outputs["totals"] = (
            rows
            | beam.Select(name=lambda sale: sale.shop.name, price=lambda sale: sale.price)
            | beam.GroupBy("name").aggregate_field("price", sum, "total")
            | beam.Map(tuple)
        )

    assert outputs["rows"] == sales
    assert outputs["row keys"] == [(sales[0].shop, sales[:2]), (sales[2].shop, sales[2:])]
    assert outputs["totals"] == [("north", 3.5), ("south", 4.0)]
