"""Published cycle counts of Ethos-U FVPs and FPGAs, with the streams that they were taken on."""
