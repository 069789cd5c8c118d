// SIZE changes nothing in the first or last 4 KiB of the file, which are all that the ID hashes.
	.text
	.fill 8192, 1, 0xcc
	.cfi_startproc
	sub $SIZE, %rsp
	.cfi_adjust_cfa_offset SIZE
body:	call *%rdi
	ud2
	.cfi_endproc

	.data
	.fill 8192, 1, 1
