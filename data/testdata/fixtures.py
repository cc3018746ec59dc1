"""Writes the stores that the tests read. It needs zarr, anndata and annbatch.

Element i of every array in arrays/, in row-major order, is value(i), except that rows 8 to
15 of those named "holes" are the fill value.
"""

import json
import pathlib
import shutil
import tempfile

import anndata
import annbatch
import numpy as np
import pandas as pd
import scipy.sparse
import zarr
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ShardingCodec, TransposeCodec, ZstdCodec

here = pathlib.Path(__file__).parent
for old in ("arrays", "collection.zarr"):
    shutil.rmtree(here / old, ignore_errors=True)


def value(i):
    return i // 3 * 7 % 101


def values(shape, dtype):
    return value(np.arange(np.prod(shape))).reshape(shape).astype(dtype)


def write(name, shape, dtype, chunks, fill=0, **options):
    data = values(shape, dtype)
    if "holes" in name:
        data[8:16] = fill
    zarr.create_array(here / "arrays" / f"{name}.zarr", shape=shape, dtype=dtype, chunks=chunks, fill_value=fill, **options)[...] = data


for cname, shuffle, dtype, block in [
    ("lz4", "shuffle", "f4", 0), ("lz4", "shuffle", "f2", 1000), ("lz4", "shuffle", "f8", 3000), ("lz4", "bitshuffle", "i2", 1024),
    ("lz4hc", "noshuffle", "u1", 0), ("zstd", "shuffle", "i8", 4000), ("zstd", "bitshuffle", "f4", 4096), ("zlib", "bitshuffle", "?", 0),
]:
    codec = BloscCodec(cname=cname, shuffle=shuffle, blocksize=block)
    write(f"blosc-{cname}-{shuffle}-{np.dtype(dtype)}", (37, 67), dtype, (33, 67), compressors=codec)
write("blosc-split", (300, 1001), "f4", (300, 1001), compressors=BloscCodec(cname="lz4", clevel=3, shuffle="shuffle"))
write("blosc-stored", (5, 4), "i4", (5, 4), compressors=BloscCodec(cname="lz4", clevel=0))
write("raw-big-endian", (21, 6), "i4", (16, 4), compressors=None, serializer=BytesCodec(endian="big"))
write("gzip-crc", (21, 6), "u2", (16, 6), compressors=[GzipCodec(), Crc32cCodec()], chunk_key_encoding={"name": "v2"})
write("zstd-twice-holes", (21,), "f4", (8,), np.nan, compressors=[ZstdCodec(checksum=True), GzipCodec()])
write("transposed", (9, 5, 7), "f8", (6, 5, 4), filters=[TransposeCodec(order=(2, 0, 1)), TransposeCodec(order=(0, 2, 1))])
write("sharded-holes", (37, 10), "i2", (4, 5), -3, shards=(24, 10), compressors=BloscCodec(cname="lz4"))
inner = ShardingCodec(chunk_shape=(3, 2), codecs=[BytesCodec(), ZstdCodec()], index_location="start")
outer = ShardingCodec(chunk_shape=(6, 4), codecs=[inner, GzipCodec()])
write("sharded-twice", (27, 11), "u4", (24, 12), filters=TransposeCodec(order=(1, 0)), serializer=outer, compressors=None)
np.save(here / "arrays" / "plain.npy", values((21, 6), "<f4"))
np.save(here / "arrays" / "fortran-big-endian.npy", np.asfortranarray(values((9, 3, 4), ">i2")))

# Row n of X has value(40n + j) in each column j where 7n + j divides by 2 + n % 9, but none
# if n divides by 11. Its kind is the name of n // 60, so the datasets differ in their categories.
n, j = np.ogrid[:300, :40]
x = values((300, 40), "f4") * ((7 * n + j) % (2 + n % 9) == 0) * (n % 11 != 0)
n = n[:, 0]
kinds = np.array(["e", "d", "ç", "b", "a"])[n // 60]
obs = pd.DataFrame({"n": n, "kind": pd.Categorical(kinds), "grade": pd.Categorical(10 * (n // 60))}, index=n.astype(str))
with tempfile.TemporaryDirectory() as folder:
    anndata.AnnData(scipy.sparse.csr_matrix(x), obs=obs, obsm={"dense": x}).write_zarr(f"{folder}/in.zarr")
    collection = annbatch.DatasetCollection(here / "collection.zarr")
    collection.add_adatas([f"{folder}/in.zarr"], dataset_size=150, shuffle_chunk_size=10, n_obs_per_chunk=16, shuffle=False)

# What the tests do not read is left out.
for dataset in (here / "collection.zarr").glob("dataset_*"):
    for unused in ("obs/_index", "obs/src_path", "var", "obsp", "varp", "varm", "layers", "raw", "uns"):
        shutil.rmtree(dataset / unused)
for path in (here / "collection.zarr").rglob("zarr.json"):
    metadata = json.loads(path.read_text())
    metadata.pop("consolidated_metadata", None)
    path.write_text(json.dumps(metadata) + "\n")
