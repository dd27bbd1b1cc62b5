# The BM3D experiment of Tseng and others (2019), at a size for two CPU cores. paper-bm3d.yaml has the full one.
#   isptune tune examples/sidd.yaml --out runs/sidd
# It needs the `bm3d` extra, and any sRGB edition of SIDD (Abdelhamed, Lin and Brown 2018).
data:
  sidd: ../data/SIDD_Small_sRGB_Only    # Relative to this file
isp:
  builtin: bm3d
objective: mse
renders: 64                 # For the paper's U-Net, which the report sets beside the default search.
budget: 30
