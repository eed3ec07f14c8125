name: armsdk
build:
  cmake: zephyr
  kconfig: zephyr/Kconfig
  depends:
    - hal_ethos_u
  settings:
    snippet_root: zephyr
samples:
  - zephyr/samples
