from manifit._rows.actors import evened


def test_values_stay_with_their_holders_unless_one_has_too_many():
    threads = {"a": 1, "b": 1}
    assert evened([*"abba"], [10, 9, 10, 11], threads) == [*"abba"]
    assert evened([*"aaaa"], [10] * 4, threads) == [*"aabb"]
    assert evened([*"aaaa"], [10] * 4, {"a": 1, "b": 3}) == [*"abbb"]
    assert evened(["a", "lost"], [10, 10], threads) == [*"ab"]
