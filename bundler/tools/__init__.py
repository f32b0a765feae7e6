"""Has LLVM turn bitcode and machine code into text. Nothing else in `bundler` starts a process or looks at PATH."""
