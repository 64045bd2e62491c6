"""More values of `gen_rkm.model`. Each file defines `Model`, with the file's name as `kind`."""
