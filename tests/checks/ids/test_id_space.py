import random

from tokaudit.core.id_ranges import ranges


def test_ranges_cover_exactly_the_ids_and_never_touch():
    generator = random.Random(0)
    for size in range(80):
        ids = generator.choices(range(-5, 40), k=size)
        found = ranges(ids)
        assert [id for first, last in found for id in range(first, last + 1)] == sorted(set(ids))
        assert all(last + 1 not in ids for _, last in found)
