// The nelu3d strobe controller, for an Arduino Uno or Nano (ATmega328P at 16 MHz).
// docs/strobe.md describes the wiring, and CONTRIBUTING.md the protocol.

#include <avr/wdt.h>
#include <util/atomic.h>
#include <util/crc16.h>

// What the LEDs can stand. Set these from their data sheet; the host reads them and keeps within them.
const uint32_t LONGEST_FLASH_US = 50000;
const uint32_t DUTY_PERCENT = 25;  // of each LED

// All three lines are active low, and need pull-up resistors: the pins float during a reset.
const uint8_t PATTERN = _BV(PB0);  // D8
const uint8_t WHITE = _BV(PB1);    // D9
const uint8_t TRIGGER = _BV(PB2);  // D10
const uint8_t ALL_LINES = PATTERN | WHITE | TRIGGER;

const uint8_t PROTOCOL = 1;
const uint32_t RISE_US = 6;  // the LED is at full brightness before the camera is triggered
const uint32_t SHORTEST_US = 100;
const uint32_t LONGEST_PERIOD_US = 60000000;
const uint32_t HOST_SILENCE_MS = 1000;

// Timer 1 interrupts this long before each edge and then spins, so that other interrupts add no jitter.
const uint16_t TICKS_PER_US = 2;
const uint16_t EARLY_TICKS = 25 * TICKS_PER_US;

enum Edge : uint8_t { PATTERN_ON, PATTERN_OFF, WHITE_ON, WHITE_OFF };

volatile Edge nextEdge = PATTERN_ON;
volatile uint32_t pairsLeft = 0;
volatile uint32_t ticksLeft = 0;
volatile uint32_t flashTicks, gapTicks, pauseTicks, restTicks;
volatile uint32_t litAtMs = 0;
uint32_t heardAtMs = 0;

char line[64];
uint8_t lineLength = 0;

// Waits longer than the timer's 16 bits are made in hops.
void waitTicks(uint32_t ticks) {
  uint16_t hop = ticks > 60000 ? 30000 : ticks;
  ticksLeft = ticks - hop;
  OCR1A += hop;
}

void startTimer(uint32_t ticks) {
  OCR1A = TCNT1;
  waitTicks(ticks);
  TIFR1 = _BV(OCF1A);
  TIMSK1 = _BV(OCIE1A);
}

void spinUntil(uint16_t ticksAfterInterrupt) {
  const uint16_t start = OCR1A;
  while ((uint16_t)(TCNT1 - start) < ticksAfterInterrupt) {
  }
}

ISR(TIMER1_COMPA_vect) {
  if (ticksLeft) {
    waitTicks(ticksLeft);
    return;
  }
  if (!pairsLeft) {
    TIMSK1 = 0;  // the rest after a burst is over
    return;
  }
  const Edge edge = nextEdge;
  const uint8_t led = edge == PATTERN_ON ? PATTERN : edge == WHITE_ON ? WHITE : 0;
  const uint8_t lines = (PORTB | ALL_LINES) & ~led;
  spinUntil(EARLY_TICKS);
  PORTB = lines;
  if (led) {
    delayMicroseconds(RISE_US + 1);  // the call comes back about 1 us early
    PORTB = lines & ~TRIGGER;
    litAtMs = millis();
    waitTicks(flashTicks);
  } else if (edge == PATTERN_OFF) {
    waitTicks(gapTicks);
  } else {
    waitTicks(--pairsLeft ? pauseTicks : restTicks);
  }
  nextEdge = (Edge)((edge + 1) % 4);
}

uint32_t pairsToGo() {
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) { return pairsLeft; }
  return 0;
}

// The LEDs still get their rest, so that no run of orders can exceed the duty limit.
void endBurst() {
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
    PORTB |= ALL_LINES;
    if (pairsLeft) {
      const uint32_t longestRestTicks = LONGEST_FLASH_US * TICKS_PER_US * 100 / DUTY_PERCENT;
      startTimer(max(longestRestTicks, gapTicks));
    }
    pairsLeft = 0;
    nextEdge = PATTERN_ON;
  }
}

const char *startBurst(uint32_t pairs, uint32_t exposureUs, uint32_t gapUs, uint32_t periodUs) {
  if (pairsToGo()) return "error busy";
  if (!pairs || exposureUs < SHORTEST_US || exposureUs > LONGEST_FLASH_US) return "error range";
  if (gapUs < SHORTEST_US || gapUs > LONGEST_PERIOD_US || periodUs > LONGEST_PERIOD_US) return "error range";
  const uint32_t flashUs = RISE_US + exposureUs;
  const uint32_t shortestPeriodUs = max(2 * (flashUs + gapUs), (exposureUs * 100 + DUTY_PERCENT - 1) / DUTY_PERCENT);
  if (periodUs < shortestPeriodUs) return "error duty";
  const uint32_t pairUs = 2 * flashUs + gapUs;
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
    flashTicks = flashUs * TICKS_PER_US;
    gapTicks = gapUs * TICKS_PER_US;
    pauseTicks = (periodUs - pairUs) * TICKS_PER_US;
    restTicks = (shortestPeriodUs - pairUs) * TICKS_PER_US;
    pairsLeft = pairs;
    if (!TIMSK1) startTimer(SHORTEST_US * TICKS_PER_US);  // otherwise the burst starts when the rest ends
  }
  return "ok";
}

uint16_t crcOf(const char *text) {
  uint16_t crc = 0;
  while (*text) crc = _crc_xmodem_update(crc, *text++);
  return crc;
}

void reply(unsigned number, const char *words) {
  char text[56];
  const int length = sprintf(text, "#%u %s", number, words);
  sprintf(text + length, "*%04X\n", crcOf(text + 1));
  Serial.print(text);
}

void introduce(unsigned number) {
  char words[40];
  sprintf(words, "nelu3d-strobe %u %lu %lu", PROTOCOL, LONGEST_FLASH_US, DUTY_PERCENT);
  reply(number, words);
}

// A line with a wrong checksum is neither obeyed nor answered, and is no sign of a living host.
void obeyLine() {
  char *star = strchr(line, '*');
  if (!star || strlen(star) != 5) return;
  *star = 0;
  if (strtoul(star + 1, NULL, 16) != crcOf(line)) return;
  unsigned number;
  char word[8];
  uint32_t pairs, exposureUs, gapUs, periodUs;
  const int fields = sscanf(line, "%u %7s %lu %lu %lu %lu", &number, word, &pairs, &exposureUs, &gapUs, &periodUs);
  if (fields < 2) return;
  heardAtMs = millis();
  if (!strcmp(word, "fire") && fields == 6) {
    reply(number, startBurst(pairs, exposureUs, gapUs, periodUs));
  } else if (!strcmp(word, "off")) {
    endBurst();
    reply(number, "ok");
  } else if (!strcmp(word, "ping")) {
    reply(number, pairsToGo() ? "firing" : "idle");
  } else if (!strcmp(word, "hello")) {
    endBurst();
    introduce(number);
  } else {
    reply(number, "error unknown");
  }
}

void take(char letter) {
  if (letter == '#') {
    lineLength = 0;
  } else if (letter == '\n' || letter == '\r') {
    line[lineLength] = 0;
    lineLength = 0;
    obeyLine();
  } else if (lineLength < sizeof line - 1) {
    line[lineLength++] = letter;
  }
}

bool flashOverdue() {
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
    return (PORTB & ALL_LINES) != ALL_LINES && millis() - litAtMs > LONGEST_FLASH_US / 1000 + 3;
  }
  return false;
}

void setup() {
  PORTB |= ALL_LINES;  // high before they become outputs, or the LEDs would blink
  DDRB |= ALL_LINES;
  MCUSR = 0;
  wdt_enable(WDTO_30MS);
  TCCR1A = 0;
  TCCR1B = _BV(CS11);
  Serial.begin(115200);
  introduce(0);
}

void loop() {
  wdt_reset();
  if (flashOverdue() || (pairsToGo() && millis() - heardAtMs > HOST_SILENCE_MS)) endBurst();
  if (Serial.available()) take(Serial.read());
}
