"""Ids, seeds and folder names, which sweeps that are already on disk depend on."""

from hashlib import blake2b

from hypothesis import given
from hypothesis import strategies as st

from besom.common.hashing import canonical, digest
from besom.state.trials import shard

PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@given(st.lists(PLAIN, max_size=4))
def test_a_digest_is_the_hash_of_the_canonical_text(parts):
    assert digest(*parts) == int.from_bytes(blake2b(canonical(parts).encode(), digest_size=8).digest())


def test_no_folder_holds_more_than_a_thousand_trials_or_a_million_in_its_subfolders():
    numbers = [0, 999, 1000, 999_999, 1_000_000, 2_001_000]
    assert list(map(shard, numbers)) == ["000", "000", "001", "999", "1m/000", "2m/001"]
