// An Arduino Uno under simavr, for Python to step through ctypes: its serial line, and which pins of port B are low.
#include <stdlib.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>

enum { DDRB = 0x24, PORTB = 0x25, BYTE_CYCLES = 16000000 / 11520 };

typedef void (*on_byte_t)(int byte);
typedef void (*on_pins_t)(uint64_t cycle, int low_pins);

typedef struct {
  avr_t *avr;
  on_byte_t on_byte;
  on_pins_t on_pins;
  int low_pins;
} board_t;

static void transmitted(avr_irq_t *irq, uint32_t byte, void *board) { ((board_t *)board)->on_byte(byte); }

static void quiet(avr_t *avr, const int level, const char *format, va_list values) {}

board_t *board_open(const char *elf, on_byte_t on_byte, on_pins_t on_pins) {
  elf_firmware_t firmware = {0};
  avr_global_logger_set(quiet);
  if (elf_read_firmware(elf, &firmware)) return NULL;
  board_t *board = malloc(sizeof *board);
  *board = (board_t){avr_make_mcu_by_name("atmega328p"), on_byte, on_pins, 0};
  avr_init(board->avr);
  firmware.frequency = 16000000;
  avr_load_firmware(board->avr, &firmware);
  uint32_t no_sleeping_or_echo = 0;
  avr_ioctl(board->avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_sleeping_or_echo);
  avr_irq_register_notify(avr_io_getirq(board->avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT), transmitted, board);
  return board;
}

uint64_t board_run(board_t *board, uint64_t cycles) {
  avr_t *avr = board->avr;
  for (const uint64_t end = avr->cycle + cycles; avr->cycle < end;) {
    const int state = avr_run(avr);
    if (state == cpu_Crashed || state == cpu_Done) return 0;
    const int low_pins = avr->data[DDRB] & ~avr->data[PORTB];
    if (low_pins != board->low_pins) board->on_pins(avr->cycle, board->low_pins = low_pins);
  }
  return avr->cycle;
}

void board_receive(board_t *board, int byte) {
  avr_raise_irq(avr_io_getirq(board->avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_INPUT), byte);
  board_run(board, BYTE_CYCLES);
}

void board_reset(board_t *board) { avr_reset(board->avr); }

void board_poke(board_t *board, int address, int value) { board->avr->data[address] = value; }

// Sends the processor into `cli; rjmp .`, written at the end of its flash.
void board_hang(board_t *board) {
  static uint8_t trap[] = {0xF8, 0x94, 0xFF, 0xCF};
  board->avr->pc = board->avr->flashend + 1 - sizeof trap;
  avr_loadcode(board->avr, trap, sizeof trap, board->avr->pc);
}

void board_close(board_t *board) {
  avr_terminate(board->avr);
  free(board);
}
