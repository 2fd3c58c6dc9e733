# `weir serve` and `weir worker`. For your own app, build on this image, copy the app to /data,
# and add --app to the command.
FROM python:3.13-slim

COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt '/src[serve,temporal,openai,anthropic]' \
    && rm -r /src \
    && useradd --system weir \
    && install -d -o weir /data

USER weir
WORKDIR /data
ENTRYPOINT ["weir"]
