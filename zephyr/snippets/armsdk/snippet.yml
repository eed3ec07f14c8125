# Turns the NPU on, and chooses memories that it reaches, on the boards that armsdk knows.
name: armsdk
append:
  EXTRA_CONF_FILE: armsdk.conf
boards:
  /mps3/corstone300/(an547|an552|fvp)/:
    append:
      EXTRA_DTC_OVERLAY_FILE: corstone-300.overlay
  mps4/corstone320/fvp:
    append:
      EXTRA_DTC_OVERLAY_FILE: corstone-320.overlay
  ek_ra8p1/r7ka8p1kflcac/cm85:
    append:
      EXTRA_DTC_OVERLAY_FILE: renesas-ra8p1.overlay
      EXTRA_CONF_FILE: ethos-u55-256.conf
  /numaker_m55m1.*/:
    append:
      EXTRA_DTC_OVERLAY_FILE: nuvoton-m55m1.overlay
  ensemble_e8_dk/ae822fa0e5597ls0/rtss_hp:
    append:
      EXTRA_DTC_OVERLAY_FILE: alif-ensemble-e8-u55.overlay
      EXTRA_CONF_FILE: ethos-u55-256.conf
