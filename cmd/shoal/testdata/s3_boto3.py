"""Round trips with boto3. Arguments: ENDPOINT CA_FILE BUCKET KEY..."""

import io
import random
import ssl
import sys
import urllib.request

import boto3
import botocore.config
import botocore.exceptions

endpoint, ca_file, bucket, *keys = sys.argv[1:]
s3 = boto3.client("s3", endpoint_url=endpoint, verify=ca_file or None)


def same(what, got, want):
    if got != want:
        sys.exit(f"{what!r}: got {got!r:.500}, want {want!r:.500}")


def get(key, **options):
    return s3.get_object(Bucket=bucket, Key=key, **options)["Body"].read()


def listed(operation):
    pages = s3.get_paginator(operation).paginate(Bucket=bucket, PaginationConfig={"PageSize": 3})
    return [entry["Key"] for page in pages for entry in page.get("Contents", [])]


def no_retries(parsed, **_):
    same("retries", parsed["ResponseMetadata"].get("RetryAttempts", 0), 0)


s3.meta.events.register("after-call.s3", no_retries)
s3.create_bucket(Bucket=bucket)

for key in keys:
    s3.put_object(Bucket=bucket, Key=key, Body=key.encode(), Metadata={"a": "b"})
    s3.copy_object(Bucket=bucket, Key="copy/" + key, CopySource={"Bucket": bucket, "Key": key})
everything = sorted(keys + ["copy/" + key for key in keys])
same("V1", listed("list_objects"), everything)
same("V2", listed("list_objects_v2"), everything)

# Left to itself, boto3 presigns with Signature Version 2.
presigner = boto3.client("s3", endpoint_url=endpoint, config=botocore.config.Config(signature_version="s3v4"))
trust = ssl.create_default_context(cafile=ca_file or None)
for key in keys:
    same(key, get("copy/" + key), key.encode())
    same(key, s3.head_object(Bucket=bucket, Key="copy/" + key)["Metadata"], {"a": "b"})
    for signer in s3, presigner:
        url = signer.generate_presigned_url("get_object", {"Bucket": bucket, "Key": key, "ResponseContentDisposition": "a; b=c&d"})
        same(url, urllib.request.urlopen(url, context=trust).read(), key.encode())

url = s3.generate_presigned_url("put_object", {"Bucket": bucket, "Key": "by URL", "ContentType": "a/b", "Metadata": {"a": "b"}})
urllib.request.urlopen(urllib.request.Request(url, b"data", {"Content-Type": "a/b"}, method="PUT"), context=trust)
head = s3.head_object(Bucket=bucket, Key="by URL")
same(url, (get("by URL"), head["ContentType"], head["Metadata"]), (b"data", "a/b", {"a": "b"}))

data = random.Random(1).randbytes(9 << 20)
for algorithm in "CRC32", "SHA1", "SHA256":
    s3.put_object(Bucket=bucket, Key="big", Body=data[:100_000], ChecksumAlgorithm=algorithm)
    same(algorithm, get("big", ChecksumMode="ENABLED"), data[:100_000])
s3.upload_fileobj(io.BytesIO(data), bucket, "big")
s3.copy({"Bucket": bucket, "Key": "big"}, bucket, "big copy")
same("parts", s3.head_object(Bucket=bucket, Key="big copy")["ETag"][-3:], '-2"')
download = io.BytesIO()
s3.download_fileobj(bucket, "big copy", download)
same("big copy", download.getvalue(), data)

try:
    same("an absent key", get("absent"), None)
except botocore.exceptions.ClientError as e:
    same("an absent key", e.response["Error"]["Code"], "NoSuchKey")

s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": key} for key in listed("list_objects_v2")]})
same("after deleting", listed("list_objects_v2"), [])
s3.delete_bucket(Bucket=bucket)
