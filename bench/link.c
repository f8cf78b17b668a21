// A network link on loopback: `link TARGET_PORT DELAY_MICROS` prints the port that it listens on, and passes each
// connection on to the target. It is in C because Node's timers are neither exact nor cheap enough for this.
//
// Only requests are held up, by a whole round trip. A client cannot tell that from half the delay in each direction.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

// Data on its way to the target. With no data, it closes the connection.
struct packet {
  struct packet *next;
  long long due;
  int to;
  ssize_t size;
  char data[];
};

static struct packet *first, *last;
static int partner[FD_SETSIZE], is_client[FD_SETSIZE], highest;
static fd_set watched;

static long long micros(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static struct sockaddr_in loopback(int port) {
  return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static void watch(int fd, int other, int client) {
  int on = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  partner[fd] = other;
  is_client[fd] = client;
  FD_SET(fd, &watched);
  if (fd > highest) highest = fd;
}

static void accept_client(int listener, int target_port) {
  struct sockaddr_in target = loopback(target_port);
  int client = accept(listener, NULL, NULL), server = socket(AF_INET, SOCK_STREAM, 0);
  if (client < 0 || server >= FD_SETSIZE || connect(server, (struct sockaddr *)&target, sizeof target) < 0) {
    close(client);
    close(server);
    return;
  }
  watch(client, server, 1);
  watch(server, client, 0);
}

static void hold_up(int to, const char *data, ssize_t size, long long due) {
  struct packet *packet = malloc(sizeof *packet + size);
  *packet = (struct packet){.due = due, .to = to, .size = size};
  memcpy(packet->data, data, size);
  if (first) last->next = packet;
  else first = packet;
  last = packet;
}

static void receive(int fd, long long delay) {
  static char buffer[1 << 16];
  ssize_t size = read(fd, buffer, sizeof buffer);
  if (size <= 0) {
    FD_CLR(fd, &watched);
    FD_CLR(partner[fd], &watched);
    hold_up(is_client[fd] ? partner[fd] : fd, buffer, 0, micros() + delay);
  } else if (is_client[fd]) {
    hold_up(partner[fd], buffer, size, micros() + delay);
  } else {
    send(partner[fd], buffer, size, 0);
  }
}

static void deliver_due(void) {
  while (first && first->due <= micros()) {
    struct packet *packet = first;
    first = packet->next;
    if (packet->size > 0) {
      send(packet->to, packet->data, packet->size, 0);
    } else {
      close(partner[packet->to]);
      close(packet->to);
    }
    free(packet);
  }
}

int main(int count, char **arguments) {
  if (count != 3) return 2;
  int target_port = atoi(arguments[1]), listener = socket(AF_INET, SOCK_STREAM, 0);
  long long delay = atoll(arguments[2]);
  struct sockaddr_in address = loopback(0);
  socklen_t length = sizeof address;
  if (bind(listener, (struct sockaddr *)&address, length) < 0 || listen(listener, 128) < 0) return 1;
  getsockname(listener, (struct sockaddr *)&address, &length);
  signal(SIGPIPE, SIG_IGN);
  watch(listener, -1, 0);
  printf("Listening on %d\n", ntohs(address.sin_port));
  fflush(stdout);

  for (;;) {
    long long wait = first ? first->due - micros() : 0;
    struct timeval timeout = {wait > 0 ? wait / 1000000 : 0, wait > 0 ? wait % 1000000 : 0};
    fd_set ready = watched;
    if (select(highest + 1, &ready, NULL, NULL, first ? &timeout : NULL) < 0) continue;
    for (int fd = 0; fd <= highest; fd++) {
      if (!FD_ISSET(fd, &ready) || !FD_ISSET(fd, &watched)) continue;
      if (fd == listener) accept_client(listener, target_port);
      else receive(fd, delay);
    }
    deliver_due();
  }
}
