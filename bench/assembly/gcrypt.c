/* Usage: gcrypt ROUNDS. Runs libgcrypt's ciphers, digests and big numbers. */
#include <gcrypt.h>
#include <stdlib.h>

static unsigned char bytes[576] = "some bytes, of which the first are the key";

static void run_cipher(int algorithm, int mode)
{
	gcry_cipher_hd_t cipher;

	if (gcry_cipher_open(&cipher, algorithm, mode, 0))
		abort();
	gcry_cipher_setkey(cipher, bytes, gcry_cipher_get_algo_keylen(algorithm));
	gcry_cipher_encrypt(cipher, bytes + 32, sizeof(bytes) - 32, NULL, 0);
	gcry_cipher_decrypt(cipher, bytes + 32, sizeof(bytes) - 32, NULL, 0);
	gcry_cipher_close(cipher);
}

static void run_numbers(void)
{
	gcry_mpi_t number, exponent = gcry_mpi_set_ui(NULL, 11), result = gcry_mpi_new(0);

	gcry_mpi_scan(&number, GCRYMPI_FMT_USG, bytes, 128, NULL);
	gcry_mpi_powm(result, exponent, exponent, number);
	gcry_mpi_mulm(result, number, number, result);
	gcry_mpi_release(number);
	gcry_mpi_release(exponent);
	gcry_mpi_release(result);
}

int main(int argc, char **argv)
{
	static const int ciphers[][2] = {
		{ GCRY_CIPHER_AES, GCRY_CIPHER_MODE_GCM },
		{ GCRY_CIPHER_CHACHA20, GCRY_CIPHER_MODE_STREAM },
		{ GCRY_CIPHER_SALSA20, GCRY_CIPHER_MODE_STREAM },
		{ GCRY_CIPHER_CAST5, GCRY_CIPHER_MODE_CBC },
		{ GCRY_CIPHER_3DES, GCRY_CIPHER_MODE_CTR },
		{ GCRY_CIPHER_TWOFISH, GCRY_CIPHER_MODE_CTR },
	};
	static const int digests[] = { GCRY_MD_SHA1,	    GCRY_MD_SHA256,    GCRY_MD_SHA512,
				       GCRY_MD_BLAKE2B_512, GCRY_MD_WHIRLPOOL, GCRY_MD_CRC32 };
	unsigned char digest[64];

	gcry_check_version(NULL);
	for (long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1; rounds > 0; rounds--) {
		for (size_t i = 0; i < sizeof(ciphers) / sizeof(ciphers[0]); i++)
			run_cipher(ciphers[i][0], ciphers[i][1]);
		for (size_t i = 0; i < sizeof(digests) / sizeof(digests[0]); i++)
			gcry_md_hash_buffer(digests[i], digest, bytes, sizeof(bytes));
		run_numbers();
	}
	return 0;
}
