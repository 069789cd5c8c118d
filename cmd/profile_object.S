/* The profiler's BPF object, as data. */
	.section .rodata
	.balign 8
	.globl profile_object, profile_object_end
	.hidden profile_object, profile_object_end
profile_object:
	.incbin "tools/profile/profile.bpf.o"
profile_object_end:

	.section .note.GNU-stack, "", %progbits
