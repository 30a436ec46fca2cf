import pytest

from controlplane.foundation.errors import Invalid
from scheduling.simulator.tables import read_table

HEADER = "job_id,vc,gpu_num,submit_time,duration\n"
COLUMNS = {"job_id": str}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["déjà-vu-€z", "µs ±½", "Müller–Größe", "“q”", "ÉÈÀÙ"])
@pytest.mark.parametrize("rows_before", [0, 400])
def test_a_name_is_never_misread(encoding, name, rows_before):
    text = HEADER + "1,a,1,0,5\n" * rows_before + f"{name},a,1,0,5\n"
    _, values = read_table(text.encode(encoding), COLUMNS)[-1]
    assert values == [name]


def test_an_encoding_that_would_have_to_be_guessed_is_refused():
    with pytest.raises(Invalid, match="known encoding"):
        read_table(f"{HEADER}Привет,a,1,0,5\n".encode("cp866"), COLUMNS)
