"""Rewrites a small CSV file, and prints the seconds that it took.

Arguments: TIMES file PATH, or TIMES s3 URL REGION BUCKET KEY_FILE.
"""
import configparser
import csv
import io
import sys
import time


def on_file(path):
    def store(data):
        with open(path, "wb") as f:
            f.write(data)

    def load():
        with open(path, "rb") as f:
            return f.read()

    return store, load


def on_s3(url, region, bucket, key_file):
    import boto3
    from botocore.config import Config

    keys = configparser.ConfigParser(interpolation=None)
    keys.read(key_file)
    config = Config(s3={"addressing_style": "path"}, retries={"max_attempts": 0}, proxies={})
    s3 = boto3.client("s3", endpoint_url=url, region_name=region, config=config, **keys["bench"])
    where = {"Bucket": bucket, "Key": "table.csv"}
    return lambda data: s3.put_object(Body=data, **where), lambda: s3.get_object(**where)["Body"].read()


def table(rows):
    text = io.StringIO()
    csv.writer(text).writerows((i, f"sensor-{i % 7}", i * 37 % 1000 / 8) for i in range(rows))
    return text.getvalue().encode()


times, kind, *args = sys.argv[1:]
store, load = {"file": on_file, "s3": on_s3}[kind](*args)
first, *versions = (table(100 + i) for i in range(int(times) + 1))
store(first)  # Makes the file, or the connection.
start = time.perf_counter()
for data in versions:
    store(data)
took = time.perf_counter() - start
if load() != versions[-1]:
    sys.exit("the file does not hold what was written last")
print(took)
