"""ISPs. A built-in one is a subclass of `base.Isp` and a line in this table."""

BUILTIN = {
    "raw": "isptune.isps.raw:RawIsp",
    "bm3d": "isptune.isps.bm3d:Bm3d",
    "bm3d-cascade": "isptune.isps.bm3d:Bm3dCascade",
    "local-laplacian": "isptune.isps.laplacian:LocalLaplacian",
}
