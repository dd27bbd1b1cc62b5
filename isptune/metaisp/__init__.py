"""MetaISP (Souza and Heidrich 2023): one network that develops a RAW file in several devices' looks."""
