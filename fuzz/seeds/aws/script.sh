#!/bin/bash
echo 'step: 1' > /tmp/--//
