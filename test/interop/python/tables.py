"""Reads Iceberg tables with pyiceberg and with DuckDB.

Each line of input is JSON with a metadata "location", or a "catalog" and a "table", and perhaps an S3 "endpoint" and a
"filter". The answer is a line with each engine's rows, in which every scalar is text.
"""

import datetime
import importlib.resources
import json
import os
import sys

import duckdb
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import StaticTable

KEY_ID, SECRET = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]


def connect():
    """It installs the extensions from their packages into the home folder, so that nothing is downloaded."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ["avro", "httpfs", "iceberg"]:
        folder = importlib.resources.files(f"duckdb_extension_{name}")
        connection.execute(f"INSTALL '{next(folder.glob('**/*.duckdb_extension'))}'; LOAD {name}")
    return connection


def plain(value):
    if isinstance(value, dict):
        return {name: plain(one) for name, one in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(one) for one in value]
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.timezone.utc).isoformat(timespec="milliseconds")
    return value.decode("latin-1") if isinstance(value, bytes) else None if value is None else str(value)


def rows_of(table):
    return plain(sorted(table.to_pylist(), key=lambda row: (row["partition"], row["offset"])))


def with_pyiceberg(request):
    properties = {}
    if "endpoint" in request:
        keys = {"s3.access-key-id": KEY_ID, "s3.secret-access-key": SECRET}
        properties = {"s3.endpoint": request["endpoint"], "s3.region": "us-east-1", **keys}
    if "catalog" in request:
        table = RestCatalog("log", uri=request["catalog"], **properties).load_table(("bucketlog", request["table"]))
    else:
        table = StaticTable.from_metadata(request["location"], properties)
    return rows_of(table.scan(row_filter=request.get("filter", "true")).to_arrow())


def with_duckdb(connection, request):
    if "endpoint" in request:
        endpoint = f"ENDPOINT '{request['endpoint'].removeprefix('http://')}', USE_SSL false, URL_STYLE 'path'"
        connection.execute(f"CREATE OR REPLACE SECRET (TYPE s3, KEY_ID '{KEY_ID}', SECRET '{SECRET}', {endpoint})")
    source = f"iceberg_scan('{request.get('location')}')"
    if "catalog" in request:
        options = f"TYPE iceberg, ENDPOINT '{request['catalog']}', AUTHORIZATION_TYPE none, ACCESS_DELEGATION_MODE none"
        connection.execute(f"DETACH DATABASE IF EXISTS log; ATTACH '' AS log ({options})")
        source = f'log.bucketlog."{request["table"]}"'
    return rows_of(connection.execute(f"FROM {source} WHERE {request.get('filter', 'true')}").to_arrow_table())


engine = connect()
print("ready", flush=True)
for line in sys.stdin:
    asked = json.loads(line)
    print(json.dumps({"pyiceberg": with_pyiceberg(asked), "duckdb": with_duckdb(engine, asked)}), flush=True)
