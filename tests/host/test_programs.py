import pytest
from ansible_collections.hermes_ops.statedb.plugins.module_utils.host import programs


def test_a_program_that_hangs_is_ended_and_named():
    with pytest.raises(programs.TimedOut, match=r"^sleep 60 did not end within 0 s\. Check that it works"):
        programs.run(["sleep", "60"], 0.1)


def test_bytes_that_are_no_text_survive_the_way_out_and_back():
    assert programs.run(["cat"], 10, b"\xff\r\n") == (0, "\udcff\r\n", "")
