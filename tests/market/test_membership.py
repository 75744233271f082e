import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rankglu.market.membership import Membership

DAY = st.integers(0, 12)
SPELL = st.tuples(st.sampled_from("ABCD"), DAY, DAY).map(lambda s: (s[0], *sorted(s[1:])))


@given(st.lists(SPELL, min_size=1), st.sets(DAY, min_size=1).map(sorted), st.booleans())
def test_a_stock_is_a_member_on_each_day_of_any_of_its_spells(spells, days, so_far):
    def is_member(name, day):
        return any(
            n == name and first <= day and (so_far or day <= last) for n, first, last in spells
        )

    asked, dates = ["C", "A", "E"], np.array(days, "datetime64[D]")
    found = Membership.of("pool", spells).contains(asked, dates, so_far=so_far)
    assert found.tolist() == [[is_member(name, day) for day in days] for name in asked]
