# One setting for each ISO:  isptune tune examples/gain-table.yaml --out runs/gain-table
data:
  samples: {kind: raw, iso: [100, 200, 400, 1600, 3200, 6400]}   # Simulated. 200 and 3200 lie between knots.
isp:
  builtin: raw
table:
  column: iso
  knots: [100, 400, 1600, 6400]
  shared: [wb_red, wb_blue, ccm_rg, ccm_rb, ccm_gr, ccm_gb, ccm_br, ccm_bg, exposure, gamma]
budget: 60
