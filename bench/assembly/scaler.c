/* Usage: scaler ROUNDS. Scales a small picture with FFmpeg's libswscale, whose assembly is inline.
 */
#include <libswscale/swscale.h>
#include <stdlib.h>

#define WIDTH 64
#define HEIGHT 8

static uint8_t from[3][WIDTH * HEIGHT * 2], to[WIDTH * HEIGHT * 16];

int main(int argc, char **argv)
{
	static const enum AVPixelFormat formats[] = { AV_PIX_FMT_RGB32, AV_PIX_FMT_YUYV422 };

	for (size_t i = 0; i < 2 * sizeof(formats) / sizeof(formats[0]); i++) {
		/* Each height and filter has code of its own. */
		struct SwsContext *scaler = sws_getContext(
			WIDTH, HEIGHT, AV_PIX_FMT_YUV420P, WIDTH * 3 / 2, HEIGHT + 4 * (int)(i % 2),
			formats[i / 2], SWS_BILINEAR, NULL, NULL, NULL);

		for (long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1; rounds > 0; rounds--)
			sws_scale(scaler, (const uint8_t *[4]){ from[0], from[1], from[2] },
				  (int[4]){ WIDTH, WIDTH / 2, WIDTH / 2 }, 0, HEIGHT,
				  (uint8_t *[4]){ to }, (int[4]){ WIDTH * 8 });
		sws_freeContext(scaler);
	}
	return 0;
}
