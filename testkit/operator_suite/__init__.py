"""The Ethos-U operator cases of the ExecuTorch wheel, as files that armsdk deploys."""
