"""ISPs. A built-in one is a subclass of `base.Isp` and a line in this table."""

BUILTIN = {
    "raw": "isptune.isps.raw:RawIsp",
    "bm3d": "isptune.isps.bm3d:Bm3d",
    "bm3d-cascade": "isptune.isps.bm3d:Bm3dCascade",
    "bm3d-2007": "isptune.isps.bm3d:PublishedBm3d",
    "bm3d-cascade-2007": "isptune.isps.bm3d:PublishedCascade",
    "local-laplacian": "isptune.isps.laplacian:LocalLaplacian",
}
