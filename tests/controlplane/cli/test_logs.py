from cellwright.cli.logs import Resumption, split_lines


def stamped(second, text):
    return f"2030-01-01T00:00:{second:02}.123456789Z {text}".encode()


def test_lines_are_whole_however_they_arrive():
    assert list(split_lines([b"a", b"b\nc\r\xff\n\n", b"d"])) == [b"ab", b"c\r\xff", b"", b"d"]


def test_a_new_connection_repeats_no_line_and_loses_none():
    resumption = Resumption()
    first = [stamped(0, "old"), stamped(30, "tick"), stamped(30, "tick"), b"a notice"]
    assert list(resumption.fresh(first)) == [b"old", b"tick", b"tick", b"a notice"]
    second = [*first, stamped(25, "late, from another pod"), stamped(30, "tick"), stamped(31, "")]
    assert list(resumption.fresh(second)) == [b"late, from another pod", b"tick", b""]
    assert list(resumption.fresh(second)) == []


def test_what_tail_left_out_does_not_come_later():
    resumption = Resumption()
    assert list(resumption.fresh([stamped(5, "last")])) == [b"last"]
    assert list(resumption.fresh([stamped(4, "earlier"), stamped(5, "last")])) == []
