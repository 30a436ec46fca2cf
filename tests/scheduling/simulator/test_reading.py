import gzip

import pytest

from controlplane.foundation.errors import Invalid
from scheduling.simulator import Job, read_quotas, read_trace

QUOTAS = {"a": 8, "b": 16}
HEADER = "job_id,vc,gpu_num,submit_time,duration\n"
CLEAN = f"{HEADER}007,a,1,0,90.5\nj2,b,16,10,1234567\n"
JOBS = [Job("007", "a", 1, 0, 90.5), Job("j2", "b", 16, 10, 1234567)]

SAVED_AS = {
    "clean": CLEAN.encode(),
    "gzipped": gzip.compress(CLEAN.encode()),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "a title, and empty rows": f"Jobs; September, 2030\n,,,,\n{CLEAN}\n,,,,\n".encode(),
    "comments": f"# exported\n{CLEAN}# the end, really\n".encode(),
    "spaces and letter case": CLEAN.replace("job_id", "Job ID").replace(",", " , ").encode(),
    "thousands": CLEAN.replace("1234567", '"1,234,567"').encode(),
    "two files joined": CLEAN.replace("j2", f"{HEADER}j2").encode(),
    "other columns and orders": (
        b"duration,user,vc,job_id,submit_time,gpu_num\n1234567,u,b,j2,10,16.0\n90.5,,a,007,0,1"
    ),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_trace_as_people_save_it_reads_like_the_clean_one(content):
    assert read_trace(content, QUOTAS).jobs == JOBS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
def test_accents_read_the_same_in_every_encoding(encoding):
    content = CLEAN.replace("j2", "déjà-vu-€").encode(encoding)
    assert [job.id for job in read_trace(content, QUOTAS).jobs] == ["007", "déjà-vu-€"]


def test_another_number_settles_what_a_point_means():
    text = f"{HEADER}1,a,1,0.5,1.234".replace(",", ";")
    assert read_trace(text.encode(), QUOTAS).jobs[0].duration == 1.234


def test_times_may_be_dates():
    rows = "1,a,1,2030-01-01 00:00:00,5\n2,a,1,2030-01-01T01:01:00+01:00,5"
    first, second = read_trace(f"{HEADER}{rows}".encode(), QUOTAS).jobs
    assert second.submit - first.submit == 60


@pytest.mark.parametrize("written", ["1,250.5", "1.250,5", "1\xa0250,5", "1'250.5"])
def test_decimals_settle_which_mark_is_for_thousands(written):
    (job,) = read_trace(f'{HEADER}1,a,1,0,"{written}"'.encode(), QUOTAS).jobs
    assert job.duration == 1250.5


@pytest.mark.parametrize("written", ["1970/1/2 00:01", "02.01.1970 00:01:00"])
def test_a_date_that_can_be_read_only_one_way_is_read(written):
    (job,) = read_trace(f"{HEADER}1,a,1,{written},1".encode(), QUOTAS).jobs
    assert job.submit == 86_460


def test_a_name_is_the_same_with_its_accents_apart():
    (job,) = read_trace(
        f"{HEADER}1,e\u0301,1,0,1".encode(), read_quotas("vc,gpus\né,8".encode())
    ).jobs
    assert job.queue == "é"


def test_jobs_without_gpus_are_counted_and_left_out():
    trace = read_trace(f"{CLEAN}j3,cpu,0,0,1".encode(), QUOTAS)
    assert (trace.jobs, trace.without_gpus) == (JOBS, 1)


WRONG = {
    "a misspelt column": (CLEAN.replace("gpu_num", "num_gpu"), [(1, "gpu_num", "no such column")]),
    "a column twice": (CLEAN.replace("duration", "duration,vc"), [(1, "vc", "twice")]),
    "no rows": (HEADER, [(1, "", "no rows")]),
    "every bad cell": (
        f"{HEADER}1,a,1.5,-1,NaN\n2,a,1,0",
        [
            (2, "gpu_num", "whole"),
            (2, "submit_time", "-1"),
            (2, "duration", "NaN"),
            (3, "duration", "empty"),
        ],
    ),
    "an ambiguous number": (f'{HEADER}1,a,1,0,"1,234"', [(2, "duration", "1234 or 1.234")]),
    "an ambiguous point": (f"{HEADER.replace(',', ';')}1;a;1;0;1.234", [(2, "duration", "1234")]),
    "an ambiguous date": (f"{HEADER}1,a,1,01/02/2030,1", [(2, "submit_time", "2030-01-31")]),
    "day numbers": (
        f"{HEADER}1,a,1,44075,1\n2,a,1,44087.56,1",
        [(2, "submit_time", "day numbers")],
    ),
    "milliseconds": (f"{HEADER}1,a,1,1900000000000,1", [(2, "submit_time", "milliseconds")]),
    "a stray comma": (f"{HEADER}1,a,1,0,1,5", [(2, "", "more cells")]),
    "a repeated id": (f"{CLEAN}007,a,1,0,1", [(4, "job_id", "line 2")]),
    "an unknown queue": (f"{CLEAN}3,A,1,0,1\n4,A,1,0,1", [(4, "vc", "Did you mean 'a'")]),
}


@pytest.mark.parametrize(("text", "expected"), WRONG.values(), ids=WRONG)
def test_a_wrong_trace_is_refused_with_line_column_and_cause(text, expected):
    with pytest.raises(Invalid) as caught:
        read_trace(text.encode(), QUOTAS)
    for error, (line, column, words) in zip(caught.value.errors, expected, strict=True):
        assert (error.line, error.path) == (line, column)
        assert words in error.message


def test_a_cut_off_gzip_file_is_refused():
    with pytest.raises(Invalid, match="damaged"):
        read_trace(gzip.compress(CLEAN.encode())[:-12], QUOTAS)


def test_a_total_under_the_quotas_is_no_queue():
    assert read_quotas(b"vc,nodes,gpus\na,1,8\nb,2,16\nTotal,3,24\n") == QUOTAS


def test_a_queue_has_one_quota():
    with pytest.raises(Invalid, match="'a' was already given on line 2"):
        read_quotas(b"vc,gpus\na,8\na,16\n")
