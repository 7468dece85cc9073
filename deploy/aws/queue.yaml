AWSTemplateFormatVersion: "2010-09-09"
Description: The queue from which Neap reads interruption notices. Each cluster needs its own.

Parameters:
  Cluster:
    Type: String

Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: {"Fn::Sub": "neap-${Cluster}"}
      # A maintenance notice is sent once, days ahead, and must survive an outage of Neap.
      MessageRetentionPeriod: 86400
      SqsManagedSseEnabled: true

  Rule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2, aws.health]
        detail-type:
          - AWS Health Event
          - EC2 Capacity Reservation Instance Interruption Warning
          - EC2 Instance Rebalance Recommendation
          - EC2 Spot Instance Interruption Warning
      Targets:
        - Id: neap
          Arn: {"Fn::GetAtt": [Queue, Arn]}

  # A rule of its own can filter by state without "exists", whose boolean CloudFormation has been known to turn into a string.
  StopRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type:
          - EC2 Instance State-change Notification
        # Every launch and termination in the region would otherwise queue up ahead of a two-minute warning.
        detail:
          state: [stopping, stopped]
      Targets:
        - Id: neap
          Arn: {"Fn::GetAtt": [Queue, Arn]}

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [{Ref: Queue}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: {"Fn::GetAtt": [Queue, Arn]}
            Condition:
              ArnEquals:
                "aws:SourceArn": [{"Fn::GetAtt": [Rule, Arn]}, {"Fn::GetAtt": [StopRule, Arn]}]
