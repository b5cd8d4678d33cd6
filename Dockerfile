FROM python:3.13-slim

# git keeps the projects' archive.
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY requirements.txt ./
RUN pip install --no-cache-dir -r requirements.txt
COPY pyproject.toml README.md ./
COPY gateway gateway
COPY relay relay
RUN pip install --no-cache-dir --no-deps .

# Writable like /tmp, so that the container can run as whichever user owns ./certs. The home inside is 0700.
RUN useradd --uid 1000 --no-create-home gateway && install -d -m 1777 /data
USER gateway
WORKDIR /data
VOLUME /data
ENV AGENT_MAIL_HOME=/data/home AGENT_MAIL_SERVER_HOST=0.0.0.0
EXPOSE 2525 2465 1143 1993 8765

HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ.get('AGENT_MAIL_SERVER_HTTP_PORT', 8765)), timeout=4); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["agent-mail", "serve"]
