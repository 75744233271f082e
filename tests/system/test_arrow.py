import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from rankglu.system.arrow import table_of_rows

COLUMNS = {
    "name": (pa.string(), st.text()),
    "shares": (pa.int64(), st.integers(-(2**63), 2**63 - 1)),
    "rank": (pa.int32(), st.integers(0, 5000)),
    "price": (pa.float64(), st.floats(allow_nan=False)),
}
ROW = st.fixed_dictionaries({name: st.none() | values for name, (_, values) in COLUMNS.items()})


@given(st.lists(ROW, max_size=20), st.dates())
def test_a_table_of_rows_is_the_one_that_arrow_builds(rows, day):
    schema = pa.schema({name: kind for name, (kind, _) in COLUMNS.items()} | {"day": pa.date32()})
    expected = pa.Table.from_pylist([row | {"day": day} for row in rows], schema)
    assert table_of_rows(rows, schema, day).equals(expected)
