# What libcamera's tuning files do not say: the values that its drivers take, and the default of a key that may be left out.
rpi.sdn.deviation: {range: [0.8, 6.4], default: 3.2}
rpi.sdn.strength: {range: [0.0, 1.0], default: 0.75}
rpi.sharpen.threshold: {range: [0.1, 4.0], default: 1.0}
rpi.sharpen.strength: {range: [0.0, 2.0], default: 1.0}
rpi.sharpen.limit: {range: [0.1, 2.0], default: 1.0}
rpi.dpc.strength: {range: [0, 2], type: int, default: 1}
cdn.deviation: {range: [25, 400]}
rpi.alsc.luminance_strength: {range: [0.0, 1.0]}
GammaOutCorrection.gamma: {range: [1.0, 3.0], default: 2.2}
LensShadingCorrection.sets.r: &shading {range: [1024, 4095]}
LensShadingCorrection.sets.gr: *shading
LensShadingCorrection.sets.gb: *shading
LensShadingCorrection.sets.b: *shading
Lsc.sets.r: &mesh {range: [0, 255]}
Lsc.sets.g: *mesh
Lsc.sets.b: *mesh
Lsc.meshScale: {choices: [0, 1, 2, 3, 4, 5, 6, 7]}
Dpf.DomainFilter.g: &taps {range: [0, 16]}
Dpf.DomainFilter.rb: *taps
Dpf.FilterStrength.r: &strength {range: [1, 255]}
Dpf.FilterStrength.g: *strength
Dpf.FilterStrength.b: *strength
Dpf.NoiseLevelFunction.coeff: {range: [1, 1023]}
line-threshold.green: &8bits {range: [0, 255]}
line-threshold.red-blue: *8bits
rnd-threshold.green: *8bits
rnd-threshold.red-blue: *8bits
line-mad-factor.green: &6bits {range: [0, 63]}
line-mad-factor.red-blue: *6bits
pg-factor.green: *6bits
pg-factor.red-blue: *6bits
rg-factor.green: *6bits
rg-factor.red-blue: *6bits
ro-limits.green: &2bits {range: [0, 3]}
ro-limits.red-blue: *2bits
rnd-offsets.green: *2bits
rnd-offsets.red-blue: *2bits
