from foldreg.benchmarks.bins import bin_table


def test_the_copies_in_a_pile_are_found_and_no_others():
    ((in_view, found, results, false, _),) = bin_table([101]).rows
    assert found == in_view >= 5
    assert results >= found
    assert false == 0
