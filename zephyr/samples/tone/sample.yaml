sample:
  name: armsdk tone
  description: Finds the pitch of a tone on the Ethos-U
tests:
  sample.armsdk.tone:
    required_snippets:
      - armsdk
    platform_allow:
      - mps3/corstone300/fvp
    harness: console
    harness_config:
      type: one_line
      regex:
        - "played 6 periods, heard 6"
