# Serves one peer: Rscript peer.R FOLDER PACKAGE.
#
# FOLDER holds NAME.doubles for each input, and setup.R, which defines `work(tol)` and
# `numbers(result)`. For each tolerance on the standard input, this times `work`, writes the
# numbers to FOLDER/answer, and prints the seconds.
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
if (!requireNamespace(arguments[2], quietly = TRUE)) {
  cat("absent\n")
  quit()
}
suppressPackageStartupMessages(library(arguments[2], character.only = TRUE))
options(warn = -1)
set.seed(0)
for (path in list.files(pattern = "[.]doubles$")) {
  assign(tools::file_path_sans_ext(path), readBin(path, "double", file.size(path) / 8))
}
source("setup.R")
invisible(gc())
requests <- file("stdin", "r")
cat("ready\n")
while (length(request <- readLines(requests, n = 1))) {
  began <- Sys.time()
  result <- work(as.numeric(request))
  seconds <- as.numeric(Sys.time() - began, units = "secs")
  writeBin(as.double(numbers(result)), "answer")
  cat(seconds, "\n")
}
